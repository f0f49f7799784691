<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import DataTable from '@/components/DataTable.vue'
import EmptyState from '@/components/EmptyState.vue'
import FactList from '@/components/FactList.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { bytes, count, metrics } from '@/format'

const MODES = ['minor', 'major', 'full'] as const

const { counts, totals } = defineProps<{
  counts?: Schema['TableCounts'] | null
  totals?: Schema['Totals'] | null
}>()

const facts = computed(() => {
  if (!counts) return {}
  const { maintenance, ingestion } = counts
  return {
    'Files rewritten': `${count(maintenance.files_removed)} into ${count(maintenance.files_added)}`,
    'Bytes rewritten': bytes(maintenance.bytes_written),
    'Snapshots expired': count(maintenance.snapshots_expired),
    'Orphans deleted': count(counts.orphans_deleted),
    'Records ingested': `${count(ingestion.records_inserted)} inserted, ${count(ingestion.records_updated)} updated, ${count(ingestion.records_deleted)} deleted`,
  }
})
</script>

<template>
  <CardBox title="Lifetime counts">
    <template v-if="counts">
      <DataTable
        v-slot="{ row }"
        :headings="['By this service', '#Runs', '#Failed', '#Last']"
        :rows="[...MODES]"
      >
        <td>{{ row }} compaction</td>
        <td class="number">{{ count(counts[row].total) }}</td>
        <td class="number">{{ count(counts[row].failed) }}</td>
        <td class="number"><TimeAgo :ms="counts[row].last_ms" /></td>
      </DataTable>
      <FactList class="padded part" :facts />
    </template>
    <div v-if="totals" class="padded part">
      <small class="muted">By all writers, as the table records it</small>
      <FactList :facts="metrics(totals)" />
    </div>
    <EmptyState v-else-if="!counts" title="The service does not watch this table" />
  </CardBox>
</template>

<style scoped>
.part:not(header + *) {
  border-top: 1px solid var(--line);
}
</style>
