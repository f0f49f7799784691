<script setup lang="ts">
import SideBar from './components/SideBar.vue'
import SignedIn from './components/SignedIn.vue'
import TokenPage from './pages/TokenPage.vue'
import { session } from './session'
</script>

<template>
  <TokenPage v-if="session.refused" />
  <div v-else class="shell">
    <SideBar />
    <main><SignedIn :key="session.token" /></main>
  </div>
</template>

<style scoped>
.shell {
  display: grid;
  grid-template-columns: 188px minmax(0, 1fr);
  min-height: 100vh;
}
.shell > main {
  display: flex;
  flex-direction: column;
  gap: 16px;
  max-width: 1560px;
  padding: 24px 28px 48px;
}
@media (max-width: 820px) {
  .shell {
    display: block;
  }
  .shell > main {
    padding: 16px 12px 32px;
  }
}
</style>
