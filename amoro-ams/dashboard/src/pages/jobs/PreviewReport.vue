<script setup lang="ts">
import { computed, ref } from 'vue'
import type { Schema } from '@/api/types'
import DataTable from '@/components/DataTable.vue'
import EmptyState from '@/components/EmptyState.vue'
import FactList from '@/components/FactList.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import PageSwitch from '@/components/PageSwitch.vue'
import { bytes, count, metrics, NONE, plural } from '@/format'

const LIMIT = 10

const { report } = defineProps<{ report: Schema['Report'] }>()
const offset = ref(0)

const facts = computed(() => {
  const {
    mode,
    tasks,
    files_removed,
    files_added,
    snapshots_expired,
    files_deleted,
    bytes_deleted,
  } = report
  const bytes_to_read = tasks.reduce((sum, task) => sum + task.data_bytes, 0)
  const counts = {
    tasks: tasks.length,
    files_removed,
    files_added,
    bytes_to_read,
    snapshots_expired,
    files_deleted,
    bytes_deleted,
  }
  return {
    Mode: mode,
    ...metrics(Object.fromEntries(Object.entries(counts).filter(([, value]) => value))),
  }
})
</script>

<template>
  <div class="stack padded">
    <EmptyState v-if="report.outcome === 'nothing-to-do'" title="Nothing to do" />
    <FactList v-else :facts />
    <NoticeBox v-for="{ message } in report.failures" :key="message" :message />
    <NoticeBox v-for="note in report.notes" :key="note" tone="warn" :message="note" />
  </div>
  <DataTable
    v-if="report.tasks.length"
    v-slot="{ row }"
    :headings="['Partition', 'Work', '#Files', '#Deletes', '#Size']"
    :rows="report.tasks.slice(offset, offset + LIMIT)"
  >
    <td>{{ row.partition || NONE }}</td>
    <td :title="row.targets?.slice(0, 20).join('\n')">
      {{ row.work }}
      <span v-if="row.targets?.length" class="muted">
        ({{ plural(row.targets.length, 'target') }}{{ row.scope && `: ${row.scope}` }})
      </span>
    </td>
    <td class="number">{{ count(row.data_files) }}</td>
    <td class="number">{{ count(row.delete_files) }}</td>
    <td class="number">{{ bytes(row.data_bytes) }}</td>
  </DataTable>
  <PageSwitch :total="report.tasks.length" :limit="LIMIT" :offset @go="offset = $event" />
</template>
