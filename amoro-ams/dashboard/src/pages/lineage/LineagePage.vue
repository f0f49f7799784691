<script setup lang="ts">
import { api } from '@/api/client'
import DataTable from '@/components/DataTable.vue'
import JobLink from '@/components/JobLink.vue'
import LoadState from '@/components/LoadState.vue'
import PageHeader from '@/components/PageHeader.vue'
import TableLink from '@/components/TableLink.vue'
import { useResource } from '@/use/resource'
import LineageGraph from './LineageGraph.vue'

const lineage = useResource(() => api.get('/lineage'))
</script>

<template>
  <PageHeader title="Lineage" about="Where each table's rows came from, by the ingestion jobs" />
  <LoadState v-slot="{ data }" :of="lineage">
    <LineageGraph v-if="data.length" :links="data" />
    <DataTable
      v-slot="{ row }"
      class="surface"
      :headings="['Source', 'From', 'Into', 'Latest job']"
      :rows="data"
      empty="No lineage yet"
      hint="Each ingestion job adds its source and its table."
    >
      <td>
        {{ row.source }}
        <span class="aside muted">{{ row.source_type }}</span>
      </td>
      <td class="long">{{ row.from }}</td>
      <td class="long"><TableLink :table="row.table" /></td>
      <td><JobLink :id="row.job" /></td>
    </DataTable>
  </LoadState>
</template>
