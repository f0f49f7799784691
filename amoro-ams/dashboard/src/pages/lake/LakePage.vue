<script setup lang="ts">
import { ref, watch } from 'vue'
import { api } from '@/api/client'
import CardBox from '@/components/CardBox.vue'
import FilterSelect from '@/components/FilterSelect.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import PagedTable from '@/components/PagedTable.vue'
import PageHeader from '@/components/PageHeader.vue'
import StateBadge from '@/components/StateBadge.vue'
import TableLink from '@/components/TableLink.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { bytes, count, NONE } from '@/format'
import { usePaged } from '@/use/paged'
import { useQuery } from '@/use/query'
import { SLOWLY, useResource } from '@/use/resource'
import { stateOf } from './health'
import HealthScore from './HealthScore.vue'
import LakeTotals from './LakeTotals.vue'

const HEADINGS = [
  'Table',
  'Format',
  'Health',
  'Needs',
  'State',
  '#Files',
  '#Deletes',
  '#Size',
  '#Rows',
  '#Last commit',
]

const search = useQuery('search')
const catalog = useQuery('catalog')
const filter = () => ({ search: search.value, catalog: catalog.value })
const tables = usePaged((paging) => api.get('/tables', { query: { ...filter(), ...paging } }), {
  filter,
})
const catalogs = useResource(() => api.get('/catalogs'), SLOWLY)

// The search follows the typing once that pauses.
const typed = ref(search.value)
watch(search, (text) => (typed.value = text))
watch(typed, (text, _, onCleanup) => {
  const timer = setTimeout(() => (search.value = text), 200)
  onCleanup(() => clearTimeout(timer))
})
</script>

<template>
  <PageHeader title="Lake" />
  <LakeTotals v-if="tables.page.data" :lake="tables.page.data.lake" />
  <template v-for="{ name, error } in catalogs.data" :key="name">
    <NoticeBox tone="warn" :title="`The catalog ${name} cannot be listed.`" :message="error" />
  </template>
  <CardBox title="Tables" about="Worst first">
    <template #tools>
      <input v-model="typed" type="search" aria-label="Search tables" placeholder="Search tables" />
      <FilterSelect
        v-model="catalog"
        label="Catalog"
        all="All catalogs"
        :options="catalogs.data?.map(({ name }) => name) ?? []"
      />
    </template>
    <PagedTable
      v-slot="{ row }"
      :list="tables"
      :headings="HEADINGS"
      :row-key="(table) => table.name"
      :empty="search || catalog ? 'No table matches' : 'No tables yet'"
      :hint="
        search || catalog ? '' : 'Tables appear here as the service finds them in its catalogs.'
      "
    >
      <td class="long">
        <TableLink :table="row.name" />
        <small v-if="row.error" class="error toned bad" :title="row.error">{{ row.error }}</small>
      </td>
      <td class="muted">{{ row.format ?? NONE }}</td>
      <td><HealthScore :score="row.score" /></td>
      <td :class="{ muted: !row.advice }">{{ row.advice ?? NONE }}</td>
      <td><StateBadge :state="stateOf(row)" /></td>
      <td class="number">{{ count(row.data_files) }}</td>
      <td class="number">{{ count(row.delete_files) }}</td>
      <td class="number">{{ bytes(row.data_bytes) }}</td>
      <td class="number">{{ count(row.data_records) }}</td>
      <td class="number muted"><TimeAgo :ms="row.committed_ms" /></td>
    </PagedTable>
  </CardBox>
</template>

<style scoped>
td > small.error {
  display: -webkit-box;
  contain: inline-size;
  overflow: hidden;
  -webkit-box-orient: vertical;
  -webkit-line-clamp: 2;
}
</style>
