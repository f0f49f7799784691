<script setup lang="ts">
import { api } from '@/api/client'
import CardBox from '@/components/CardBox.vue'
import DialogButton from '@/components/DialogButton.vue'
import JobLink from '@/components/JobLink.vue'
import LoadedTable from '@/components/LoadedTable.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { describeMaintenance } from '@/pages/jobs/describe'
import { canChange } from '@/session'
import { useResource } from '@/use/resource'

const { table } = defineProps<{ table: string }>()
const schedules = useResource(() => api.get('/schedules', { query: { table } }))
const remove = (id: string) => api.delete('/schedules/{id}', { id })
</script>

<template>
  <CardBox title="Schedules">
    <LoadedTable
      v-slot="{ row }"
      :of="schedules"
      :headings="['Work', 'Every', 'Next run', 'Last job', 'Actions']"
      :row-key="({ id }) => id"
      empty="No schedules"
      hint="The table's own triggers apply with or without one."
    >
      <td class="long">
        {{ describeMaintenance(row.job) }}
        <small v-if="row.error" class="toned bad">{{ row.error }}</small>
      </td>
      <td>{{ row.every }}</td>
      <td><TimeAgo :ms="row.next_ms" /></td>
      <td><JobLink :id="row.last_job" /></td>
      <td class="actions">
        <DialogButton
          v-if="canChange"
          label="Remove"
          title="Remove this schedule?"
          :submit="() => remove(row.id)"
          danger
        >
          <p>Jobs that it has submitted go on.</p>
        </DialogButton>
      </td>
    </LoadedTable>
  </CardBox>
</template>
