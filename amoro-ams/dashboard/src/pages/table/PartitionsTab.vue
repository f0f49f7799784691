<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import PagedTable from '@/components/PagedTable.vue'
import { bytes, count, partitionName } from '@/format'
import { toTable } from '@/links'
import { usePaged } from '@/use/paged'
import { SLOWLY } from '@/use/resource'

const HEADINGS = [
  'Partition',
  '#Size',
  '#Files',
  '#Mean file',
  '#Rows',
  '#Delete files',
  '#Delete records',
]

const { table } = defineProps<{ table: Schema['TableDetail'] }>()
const name = table.name
const list = usePaged((query) => api.get('/tables/{table}/partitions', { table: name, query }), {
  pause: SLOWLY,
})
</script>

<template>
  <CardBox title="Partitions" about="Largest first">
    <PagedTable v-slot="{ row }" :list :headings="HEADINGS" empty="No partitions">
      <td class="long">
        <RouterLink :to="toTable(name, 'files', { partition: row.partition })">
          {{ partitionName(row.partition) }}
        </RouterLink>
      </td>
      <td class="number">{{ bytes(row.data_bytes) }}</td>
      <td class="number">{{ count(row.data_files) }}</td>
      <td class="number">{{ bytes(row.data_bytes / Math.max(row.data_files, 1)) }}</td>
      <td class="number">{{ count(row.data_records) }}</td>
      <td class="number">{{ count(row.delete_files) }}</td>
      <td class="number">{{ count(row.delete_records) }}</td>
    </PagedTable>
  </CardBox>
</template>
