<script setup lang="ts">
defineProps<{ label: string; all: string; options: readonly string[] }>()
const chosen = defineModel<string>({ required: true })
</script>

<template>
  <select v-model="chosen" :aria-label="label">
    <option value="">{{ all }}</option>
    <option v-for="option in options" :key="option">{{ option }}</option>
  </select>
</template>
