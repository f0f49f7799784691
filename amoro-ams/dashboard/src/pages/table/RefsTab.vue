<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import PagedTable from '@/components/PagedTable.vue'
import StateBadge from '@/components/StateBadge.vue'
import { duration, NONE } from '@/format'
import { toTable } from '@/links'
import { usePaged } from '@/use/paged'
import { SLOWLY } from '@/use/resource'

const HEADINGS = ['Name', 'Kind', 'Snapshot', '#Expires at age', '#Snapshots kept', '#Kept for']

const { table } = defineProps<{ table: Schema['TableDetail'] }>()
const name = table.name
const list = usePaged((query) => api.get('/tables/{table}/refs', { table: name, query }), {
  pause: SLOWLY,
})
const age = (ms?: number | null) => (ms == null ? NONE : duration(ms))
</script>

<template>
  <CardBox title="Refs" about="Branches, tags and consumers">
    <PagedTable v-slot="{ row }" :list :headings="HEADINGS" empty="No refs">
      <td class="long">{{ row.name }}</td>
      <td><StateBadge :state="row.kind" /></td>
      <td>
        <RouterLink v-if="row.snapshot" :to="toTable(name, 'files', { snapshot: row.snapshot })">
          <code>{{ row.snapshot }}</code>
        </RouterLink>
      </td>
      <td class="number">{{ age(row.max_age_ms) }}</td>
      <td class="number">{{ row.min_snapshots ?? NONE }}</td>
      <td class="number">{{ age(row.max_snapshot_age_ms) }}</td>
    </PagedTable>
  </CardBox>
</template>
