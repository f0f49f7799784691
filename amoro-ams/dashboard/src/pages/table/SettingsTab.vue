<script setup lang="ts">
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import DataTable from '@/components/DataTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import { bytes } from '@/format'

defineProps<{ table: Schema['TableDetail'] }>()

const asSize = ({ key, value }: Schema['Setting']) =>
  /(size|bytes)$/.test(key) && /^\d{4,18}$/.test(value) ? bytes(Number(value)) : ''
</script>

<template>
  <CardBox
    title="Settings"
    about="What governs maintenance. The table's own value wins over its catalog's."
  >
    <DataTable v-slot="{ row }" :headings="['Setting', 'Value', 'Origin']" :rows="table.settings">
      <td class="long">
        <code>{{ row.key }}</code>
      </td>
      <td class="long">
        <code>{{ row.value }}</code>
        <span v-if="asSize(row)" class="aside muted">{{ asSize(row) }}</span>
      </td>
      <td><StateBadge :state="row.origin" /></td>
    </DataTable>
  </CardBox>
  <CardBox title="Properties" about="All that the table stores">
    <DataTable
      v-slot="{ row }"
      :headings="['Property', 'Value']"
      :rows="Object.entries(table.properties)"
      empty="No properties"
    >
      <td v-for="(text, at) in row" :key="at" class="long">
        <code>{{ text }}</code>
      </td>
    </DataTable>
  </CardBox>
</template>
