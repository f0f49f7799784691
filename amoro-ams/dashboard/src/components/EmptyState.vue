<script setup lang="ts">
defineProps<{ title: string }>()
</script>

<template>
  <div class="empty">
    <strong>{{ title }}</strong>
    <p class="muted"><slot /></p>
  </div>
</template>

<style scoped>
.empty {
  padding: 32px 16px;
  text-align: center;
}
p {
  max-width: 60ch;
  margin-inline: auto;
}
</style>
