<script setup lang="ts">
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import DataTable from '@/components/DataTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import { plural } from '@/format'

defineProps<{ table: Schema['TableDetail'] }>()
</script>

<template>
  <CardBox title="Schema" :about="plural(table.columns.length, 'column')">
    <DataTable v-slot="{ row }" :headings="['Column', 'Type', 'Nulls']" :rows="table.columns">
      <td>
        {{ row.name }}
        <StateBadge v-if="table.key.includes(row.name)" state="key" />
      </td>
      <td class="long">
        <code>{{ row.type }}</code>
      </td>
      <td :class="{ muted: row.nullable }">{{ row.nullable ? 'allowed' : 'not allowed' }}</td>
    </DataTable>
  </CardBox>
</template>
