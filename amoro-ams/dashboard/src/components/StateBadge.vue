<script setup lang="ts">
import { words } from '@/format'

const TONES = {
  good: ['completed', 'committed', 'active', 'commit'],
  accent: ['running', 'planning', 'executing', 'committing', 'planned', 'table', 'ddl', 'current'],
  warn: ['pending', 'stopped', 'stopping', 'killed', 'partial', 'conflict', 'unknown', 'catalog'],
  bad: ['failed', 'failing', 'failure'],
}

defineProps<{ state: string }>()
const toneOf = (state: string) => Object.entries(TONES).find(([, of]) => of.includes(state))?.[0]
</script>

<template>
  <span class="badge toned" :class="toneOf(state)">{{ words(state) }}</span>
</template>

<style scoped>
.badge {
  display: inline-block;
  padding: 1px 8px;
  border-radius: 10px;
  background: color-mix(in srgb, var(--tone) 11%, transparent);
  font-size: 0.74rem;
  font-weight: 500;
  white-space: nowrap;
}
</style>
