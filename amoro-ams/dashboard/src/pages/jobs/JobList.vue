<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import JobLink from '@/components/JobLink.vue'
import PagedTable from '@/components/PagedTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import TableLink from '@/components/TableLink.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { bytes } from '@/format'
import { now } from '@/use/now'
import { usePaged } from '@/use/paged'
import { describe, filesChanged, stateOf, timeTaken } from './describe'

const { table, state, kind, limit } = defineProps<{
  table?: string
  state?: Schema['JobState']
  kind?: Schema['JobKind']
  limit?: number
}>()
const filter = () => ({ table, state, kind })
const list = usePaged((paging) => api.get('/jobs', { query: { ...filter(), ...paging } }), {
  filter,
  limit,
})
const headings = [
  'Job',
  'State',
  ...(table ? [] : ['Table']),
  'Work',
  'Origin',
  '#Files',
  '#Written',
  '#Took',
  '#Submitted',
]
</script>

<template>
  <PagedTable
    v-slot="{ row }"
    :list
    :headings
    :row-key="({ id }) => id"
    :empty="state || kind ? 'No job matches' : 'No jobs yet'"
  >
    <td><JobLink :id="row.id" /></td>
    <td><StateBadge :state="stateOf(row)" /></td>
    <td v-if="!table" class="long"><TableLink :table="row.spec.table" /></td>
    <td class="long">{{ describe(row.spec) }}</td>
    <td class="muted">{{ row.origin }}</td>
    <td class="number" title="Removed and added">
      {{ filesChanged(row.metrics) }}
    </td>
    <td class="number">{{ bytes(row.metrics.bytes_written) }}</td>
    <td class="number">{{ timeTaken(row, now) }}</td>
    <td class="number muted"><TimeAgo :ms="row.created_ms" /></td>
  </PagedTable>
</template>
