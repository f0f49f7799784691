<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import FactList from '@/components/FactList.vue'
import TableLink from '@/components/TableLink.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { capitalized, words } from '@/format'
import { now } from '@/use/now'
import { timeTaken } from './describe'

const { job } = defineProps<{ job: Schema['Job'] }>()

function shown(value: unknown): string {
  if (value === true) return 'yes'
  if (Array.isArray(value)) return value.join(', ')
  if (value instanceof Object) return shown(Object.entries(value).map((entry) => entry.join('=')))
  return `${value ?? ''}`
}

const facts = computed(() => ({
  ...Object.fromEntries(
    Object.entries(job.spec)
      .filter(([name]) => name !== 'table')
      .map(([name, value]) => [capitalized(words(name)), shown(value)]),
  ),
  ...(job.mode && { Mode: job.mode }),
  Outcome: job.outcome && words(job.outcome),
  Origin: job.origin,
  Group: job.group,
  Priority: job.priority || undefined,
  Attempts: job.attempts,
  Took: timeTaken(job, now.value),
}))
</script>

<template>
  <CardBox title="Details">
    <template #tools><TableLink :table="job.spec.table" /></template>
    <FactList class="padded" :facts>
      <dt>Submitted</dt>
      <dd><TimeAgo :ms="job.created_ms" /></dd>
      <dt>Ended</dt>
      <dd><TimeAgo :ms="job.ended_ms" /></dd>
    </FactList>
  </CardBox>
</template>
