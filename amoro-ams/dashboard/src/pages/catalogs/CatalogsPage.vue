<script setup lang="ts">
import { api } from '@/api/client'
import CardBox from '@/components/CardBox.vue'
import EmptyState from '@/components/EmptyState.vue'
import FactList from '@/components/FactList.vue'
import LoadedTable from '@/components/LoadedTable.vue'
import LoadState from '@/components/LoadState.vue'
import PageHeader from '@/components/PageHeader.vue'
import { SLOWLY, useResource } from '@/use/resource'
import CatalogCard from './CatalogCard.vue'

const catalogs = useResource(() => api.get('/catalogs'))
const sources = useResource(() => api.get('/sources'), SLOWLY)
</script>

<template>
  <PageHeader
    title="Catalogs"
    about="Catalogs and sources are set in the service's configuration file."
  />
  <LoadState v-slot="{ data }" :of="catalogs">
    <EmptyState v-if="!data.length" class="surface" title="No catalogs">
      Add a section [catalogs.NAME] to amoro.toml, and start the service again.
    </EmptyState>
    <div v-else class="columns">
      <CatalogCard v-for="catalog in data" :key="catalog.name" :catalog />
    </div>
  </LoadState>
  <CardBox title="Sources" about="What ingestion jobs can read, beside the catalogs">
    <LoadedTable
      v-slot="{ row }"
      :of="sources"
      :headings="['Source', 'Type', 'Options']"
      empty="No sources"
      hint="Each is a section [service.sources.NAME] of amoro.toml."
    >
      <td>
        <strong>{{ row.name }}</strong>
      </td>
      <td>{{ row.type }}</td>
      <td class="long wide"><FactList :facts="row.options" /></td>
    </LoadedTable>
  </CardBox>
</template>
