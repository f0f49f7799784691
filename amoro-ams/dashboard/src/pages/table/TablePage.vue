<script setup lang="ts">
import { api } from '@/api/client'
import LoadState from '@/components/LoadState.vue'
import PageHeader from '@/components/PageHeader.vue'
import StateBadge from '@/components/StateBadge.vue'
import { toTable } from '@/links'
import { stateOf } from '@/pages/lake/health'
import { SLOWLY, useResource } from '@/use/resource'
import CompactTab from './CompactTab.vue'
import FilesTab from './FilesTab.vue'
import HistoryTab from './HistoryTab.vue'
import OverviewTab from './OverviewTab.vue'
import PartitionsTab from './PartitionsTab.vue'
import RefsTab from './RefsTab.vue'
import SchemaTab from './SchemaTab.vue'
import SettingsTab from './SettingsTab.vue'
import SnapshotsTab from './SnapshotsTab.vue'
import TableNotices from './TableNotices.vue'

const TABS = [
  { path: '', label: 'Overview', view: OverviewTab },
  { path: 'schema', label: 'Schema', view: SchemaTab },
  { path: 'settings', label: 'Settings', view: SettingsTab },
  { path: 'partitions', label: 'Partitions', view: PartitionsTab },
  { path: 'files', label: 'Files', view: FilesTab },
  { path: 'snapshots', label: 'Snapshots', view: SnapshotsTab },
  { path: 'refs', label: 'Refs', view: RefsTab },
  { path: 'history', label: 'History', view: HistoryTab },
  { path: 'compact', label: 'Compact', view: CompactTab },
]

const { table, tab = '' } = defineProps<{ table: string; tab?: string }>()
const detail = useResource(
  () => api.get('/tables/{table}', { table }),
  (data) => (data?.summary && data.summary.activity !== 'idle' ? 4000 : SLOWLY()),
)
const view = () => TABS.find(({ path }) => path === tab)?.view ?? OverviewTab
</script>

<template>
  <PageHeader :title="table">
    <template v-if="detail.data" #badges>
      <StateBadge :state="detail.data.format" />
      <StateBadge :state="detail.data.summary ? stateOf(detail.data.summary) : 'not watched'" />
    </template>
  </PageHeader>
  <LoadState v-slot="{ data }" :of="detail">
    <TableNotices v-if="data.summary" :summary="data.summary" />
    <nav aria-label="Parts of the table">
      <RouterLink
        v-for="{ path, label } in TABS"
        :key="path"
        :to="toTable(table, path)"
        :class="{ open: path === tab }"
      >
        {{ label }}
      </RouterLink>
    </nav>
    <div class="stack"><component :is="view()" :table="data" /></div>
  </LoadState>
</template>

<style scoped>
nav {
  display: flex;
  flex-wrap: wrap;
  box-shadow: inset 0 -1px var(--line);
}
a {
  padding: 7px 12px;
  border-bottom: 2px solid transparent;
  color: var(--muted);
  font-weight: 500;
  outline-offset: -2px;
}
a:hover,
a.open {
  color: var(--text);
  text-decoration: none;
}
a.open {
  border-color: var(--accent);
}
</style>
