<script setup lang="ts" generic="T">
import type { Resource } from '@/use/resource'
import DataTable from './DataTable.vue'
import LoadState from './LoadState.vue'

defineProps<{
  of: Resource<T[]>
  headings: string[]
  rowKey?: (row: T) => string | number
  empty: string
  hint?: string
}>()
defineSlots<{ default(props: { row: T }): unknown }>()
</script>

<template>
  <LoadState v-slot="{ data }" :of>
    <DataTable v-slot="{ row }" :rows="data" :headings :row-key :empty :hint>
      <slot :row />
    </DataTable>
  </LoadState>
</template>
