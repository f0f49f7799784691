<script setup lang="ts">
import FactList from './FactList.vue'

defineProps<{ label: string; facts: Record<string, string> }>()
</script>

<template>
  <details v-if="Object.keys(facts).length">
    <summary>{{ label }}</summary>
    <FactList class="facts" :facts />
  </details>
</template>

<style scoped>
.facts {
  padding-block: 6px;
  font-size: 0.78rem;
}
</style>
