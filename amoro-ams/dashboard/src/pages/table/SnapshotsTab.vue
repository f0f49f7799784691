<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import MoreFacts from '@/components/MoreFacts.vue'
import PagedTable from '@/components/PagedTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { toTable } from '@/links'
import { usePaged } from '@/use/paged'
import { SLOWLY } from '@/use/resource'

const { table } = defineProps<{ table: Schema['TableDetail'] }>()
const name = table.name
const list = usePaged((query) => api.get('/tables/{table}/snapshots', { table: name, query }), {
  pause: SLOWLY,
})
</script>

<template>
  <CardBox title="Snapshots" about="Newest first. Each leads to its files.">
    <PagedTable
      v-slot="{ row }"
      :list
      :headings="['Snapshot', 'Committed', 'Operation', 'Summary']"
      :row-key="({ id }) => id"
      empty="No snapshots"
    >
      <td>
        <RouterLink :to="toTable(name, 'files', { snapshot: row.id })">
          <code>{{ row.id }}</code>
        </RouterLink>
        <StateBadge v-if="row.id === table.current_snapshot" class="aside" state="current" />
      </td>
      <td><TimeAgo :ms="row.timestamp_ms" /></td>
      <td>{{ row.operation }}</td>
      <td class="long wide"><MoreFacts label="Show" :facts="row.summary ?? {}" /></td>
    </PagedTable>
  </CardBox>
</template>
