<script setup lang="ts" generic="T">
import type { Page } from '@/api/types'
import type { Paged } from '@/use/paged'
import DataTable from './DataTable.vue'
import LoadState from './LoadState.vue'
import PageSwitch from './PageSwitch.vue'

defineProps<{
  list: Paged<Page<T>>
  headings: string[]
  rowKey?: (row: T) => string | number
  empty: string
  hint?: string
}>()
defineSlots<{ default(props: { row: T }): unknown }>()
</script>

<template>
  <LoadState v-slot="{ data }" :of="list.page">
    <DataTable v-slot="{ row }" :rows="data.items" :headings :row-key :empty :hint>
      <slot :row />
    </DataTable>
    <PageSwitch :total="data.total" v-bind="list.paging" @go="list.goTo" />
  </LoadState>
</template>
