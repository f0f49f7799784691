<script setup lang="ts">
import { count } from '@/format'

defineProps<{ total: number; limit: number; offset: number }>()
defineEmits<{ go: [offset: number] }>()
</script>

<template>
  <nav v-if="total > limit" class="row end" aria-label="Pages">
    <span class="muted">
      {{ count(offset + 1) }}–{{ count(Math.min(offset + limit, total)) }} of {{ count(total) }}
    </span>
    <button class="small" :disabled="!offset" @click="$emit('go', offset - limit)">Previous</button>
    <button class="small" :disabled="offset + limit >= total" @click="$emit('go', offset + limit)">
      Next
    </button>
  </nav>
</template>

<style scoped>
nav {
  padding: 8px 16px;
  border-top: 1px solid var(--line);
}
</style>
