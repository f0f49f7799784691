<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import FactList from '@/components/FactList.vue'
import StatTiles, { type Tile } from '@/components/StatTiles.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { bytes, count, plural } from '@/format'
import { scoreTone } from '@/pages/lake/health'
import LifetimeCounts from './LifetimeCounts.vue'
import SizeHistogram from './SizeHistogram.vue'
import SkewChart from './SkewChart.vue'

const { table } = defineProps<{ table: Schema['TableDetail'] }>()

const tiles = computed((): Tile[] => {
  const { health } = table
  const mean = health.data_bytes / Math.max(health.data_files, 1)
  return [
    {
      label: 'Health',
      value: `${health.score}`,
      tone: scoreTone(health.score),
      note: health.advice ? `needs a ${health.advice} compaction` : 'nothing to compact',
    },
    { label: 'Data', value: bytes(health.data_bytes), note: plural(health.data_records, 'row') },
    { label: 'Data files', value: count(health.data_files), note: `${bytes(mean)} on average` },
    {
      label: 'Delete files',
      value: count(health.delete_files),
      note: plural(health.delete_records, 'record'),
    },
    { label: 'Partitions', value: count(health.partitions) },
  ]
})

const facts = computed(() => ({
  Format: [table.format, table.format_version && `version ${table.format_version}`]
    .filter(Boolean)
    .join(', '),
  Type: table.profile.table_type,
  Location: table.location,
  Key: table.key,
  Ordering: table.profile.ordering,
  Partitioning: table.partitioning,
  'Sort order': table.sort_order,
  'File format': table.profile.file_format,
  Compression: table.profile.compression,
  Views: table.profile.views,
  'Last writer': table.profile.source,
  'Current snapshot': table.current_snapshot,
  'Optimizer group': table.summary?.group,
}))
</script>

<template>
  <StatTiles :tiles />
  <div class="columns">
    <SizeHistogram :classes="table.health.file_sizes" :target="table.health.target_file_bytes" />
    <SkewChart :table />
    <CardBox title="Details">
      <FactList class="padded" :facts>
        <dt>Last commit</dt>
        <dd><TimeAgo :ms="table.summary?.committed_ms" /></dd>
      </FactList>
    </CardBox>
    <LifetimeCounts :counts="table.counts" :totals="table.profile.totals" />
  </div>
</template>
