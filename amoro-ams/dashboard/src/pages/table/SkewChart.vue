<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import EmptyState from '@/components/EmptyState.vue'
import MeterBar from '@/components/MeterBar.vue'
import { bytes, count, partitionName, plural } from '@/format'
import { toTable } from '@/links'

const { table } = defineProps<{ table: Schema['TableDetail'] }>()
const most = computed(() => table.health.largest_partitions[0]?.data_records ?? 0)
const about = computed(() => {
  const { partitions, data_records } = table.health
  if (partitions < 2 || !data_records) return 'Rows in the largest partitions'
  const skew = (most.value * partitions) / data_records
  return `Rows in the largest partitions. The first has ${skew.toFixed(1)} times the mean.`
})
</script>

<template>
  <CardBox title="Partition skew" :about>
    <EmptyState v-if="!table.partitioning.length" title="Not partitioned" />
    <EmptyState v-else-if="!most" title="No rows" />
    <ol v-else class="padded accent">
      <li
        v-for="one in table.health.largest_partitions"
        :key="one.partition"
        :title="`${one.partition}: ${plural(one.data_files, 'file')}, ${bytes(one.data_bytes)}`"
      >
        <RouterLink
          class="clipped"
          :to="toTable(table.name, 'files', { partition: one.partition })"
        >
          {{ partitionName(one.partition) }}
        </RouterLink>
        <MeterBar :value="one.data_records" :max="most" />
        <span class="number">{{ count(one.data_records) }}</span>
      </li>
    </ol>
  </CardBox>
</template>

<style scoped>
ol {
  --meter-width: 100%;
  display: grid;
  grid-template-columns: fit-content(50%) 1fr auto;
  gap: 2px 12px;
  font-size: 0.78rem;
}
li {
  display: grid;
  grid-column: 1 / -1;
  grid-template-columns: subgrid;
  align-items: center;
}
</style>
