<script setup lang="ts">
defineProps<{ title: string; about?: string }>()
</script>

<template>
  <section class="surface" :aria-label="title">
    <header class="row spread">
      <div class="title">
        <h2>{{ title }}</h2>
        <small v-if="about" class="muted">{{ about }}</small>
      </div>
      <div class="row"><slot name="tools" /></div>
    </header>
    <slot />
  </section>
</template>

<style scoped>
header {
  min-height: 44px;
  padding: 8px 16px;
  border-bottom: 1px solid var(--line);
}
.title {
  display: flex;
  flex-wrap: wrap;
  gap: 0 10px;
  align-items: baseline;
}
</style>
