<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import StatTiles, { type Tile } from '@/components/StatTiles.vue'
import { bytes, count } from '@/format'

const { lake } = defineProps<{ lake: Schema['LakeTotals'] }>()
const tiles = computed((): Tile[] => [
  {
    label: 'Tables',
    value: count(lake.tables),
    note: lake.unread ? `${count(lake.unread)} not read yet` : undefined,
  },
  { label: 'Need care', value: count(lake.needing_care), tone: lake.needing_care > 0 && 'warn' },
  { label: 'Failing', value: count(lake.failing), tone: lake.failing > 0 && 'bad' },
  { label: 'Data', value: bytes(lake.data_bytes) },
  { label: 'Data files', value: count(lake.data_files) },
  { label: 'Delete files', value: count(lake.delete_files) },
])
</script>

<template>
  <StatTiles :tiles />
</template>
