<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import PagedTable from '@/components/PagedTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import { bytes, count, NONE } from '@/format'
import { usePaged } from '@/use/paged'
import { useQuery } from '@/use/query'
import { SLOWLY } from '@/use/resource'

const HEADINGS = ['File', 'Kind', 'Partition', '#Size', '#Records', '#Sequence']

const { table } = defineProps<{ table: Schema['TableDetail'] }>()
const name = table.name
const partition = useQuery('partition')
const snapshot = useQuery('snapshot')
const filter = () => ({ partition: partition.value, snapshot: snapshot.value })
const list = usePaged(
  (paging) => api.get('/tables/{table}/files', { table: name, query: { ...filter(), ...paging } }),
  { filter, pause: SLOWLY },
)

const place = ({ store, group, level }: Schema['FileInfo']) =>
  Object.entries({ store, group, level })
    .filter(([, value]) => value != null)
    .map((entry) => entry.join(' '))
    .join(', ')
</script>

<template>
  <CardBox title="Files" :about="snapshot ? `As of ${snapshot}` : 'Of the current snapshot'">
    <template #tools>
      <button v-if="snapshot" class="small" @click="snapshot = ''">
        Show the current snapshot
      </button>
      <button v-if="partition" class="small" @click="partition = ''">Show all partitions</button>
    </template>
    <PagedTable v-slot="{ row }" :list :headings="HEADINGS" empty="No files">
      <td class="long">
        <code :title="row.path">{{ row.path.split('/').at(-1) }}</code>
        <small class="muted">{{ place(row) }}</small>
      </td>
      <td><StateBadge :state="row.kind" /></td>
      <td>{{ row.partition || NONE }}</td>
      <td class="number">{{ bytes(row.bytes) }}</td>
      <td class="number">{{ count(row.records) }}</td>
      <td class="number">{{ row.sequence ?? NONE }}</td>
    </PagedTable>
  </CardBox>
</template>
