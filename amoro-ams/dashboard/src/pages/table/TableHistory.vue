<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import MoreFacts from '@/components/MoreFacts.vue'
import PagedTable from '@/components/PagedTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { metrics } from '@/format'
import { usePaged } from '@/use/paged'
import { SLOWLY } from '@/use/resource'

const { table, kind } = defineProps<{ table: string; kind: Schema['HistoryKind'] }>()
const list = usePaged(
  (paging) => api.get('/tables/{table}/history', { table, query: { kind, ...paging } }),
  { limit: 10, pause: SLOWLY },
)
</script>

<template>
  <PagedTable v-slot="{ row }" :list :headings="['When', 'Change']" empty="The table records none">
    <td :title="row.id"><TimeAgo :ms="row.timestamp_ms" /></td>
    <td class="long widest">
      <StateBadge v-if="row.is_pending" state="pending" />
      <p v-for="change in row.changes" :key="change">{{ change }}</p>
      <MoreFacts label="Metrics" :facts="metrics(row.metrics ?? {})" />
    </td>
  </PagedTable>
</template>
