<script setup lang="ts">
import { computed, ref, watch } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import DataTable from '@/components/DataTable.vue'
import FilterSelect from '@/components/FilterSelect.vue'
import JobLink from '@/components/JobLink.vue'
import LoadState from '@/components/LoadState.vue'
import PageSwitch from '@/components/PageSwitch.vue'
import StateBadge from '@/components/StateBadge.vue'
import TableLink from '@/components/TableLink.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { useResource } from '@/use/resource'

const KINDS: Schema['EventKind'][] = ['ddl', 'commit', 'job', 'failure']
const LATEST = 500

const { table } = defineProps<{ table?: string; limit: number }>()
const events = useResource(() => api.get('/events', { query: { table, limit: LATEST } }))
const kind = ref('')
const offset = ref(0)
watch(kind, () => (offset.value = 0))

const shown = computed(() =>
  (events.data ?? []).filter((event) => !kind.value || event.kind === kind.value).reverse(),
)
const headings = ['When', 'Kind', ...(table ? [] : ['Table']), 'What happened', 'Job']
</script>

<template>
  <CardBox title="Recent events" :about="`The latest ${LATEST}, newest first`">
    <template #tools>
      <FilterSelect v-model="kind" label="Kind" all="All kinds" :options="KINDS" />
    </template>
    <LoadState :of="events">
      <DataTable
        v-slot="{ row }"
        :headings
        :rows="shown.slice(offset, offset + limit)"
        :row-key="({ id }) => id"
        :empty="kind ? 'No event matches' : 'No events yet'"
      >
        <td class="muted"><TimeAgo :ms="row.timestamp_ms" /></td>
        <td><StateBadge :state="row.kind" /></td>
        <td v-if="!table" class="long"><TableLink v-if="row.table" :table="row.table" /></td>
        <td class="long wide">{{ row.message }}</td>
        <td><JobLink :id="row.job" /></td>
      </DataTable>
      <PageSwitch :total="shown.length" :limit :offset @go="offset = $event" />
    </LoadState>
  </CardBox>
</template>
