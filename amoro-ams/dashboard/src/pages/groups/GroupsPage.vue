<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import DialogButton from '@/components/DialogButton.vue'
import LoadedTable from '@/components/LoadedTable.vue'
import MeterBar from '@/components/MeterBar.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import PageHeader from '@/components/PageHeader.vue'
import StateBadge from '@/components/StateBadge.vue'
import { count, NONE } from '@/format'
import { canChange } from '@/session'
import { useAction } from '@/use/action'
import { useResource } from '@/use/resource'
import GroupEditor from './GroupEditor.vue'

const HEADINGS = [
  'Group',
  'State',
  'Busy threads',
  'Policy',
  '#Running',
  '#Pending',
  '#Tables',
  'Catalogs',
  'Actions',
]

const groups = useResource(() => api.get('/groups'))
const action = useAction()

const stateOf = ({ group, optimizers }: Schema['GroupStatus']) =>
  !group.stopped ? 'active' : optimizers ? 'stopping' : 'stopped'
const toggle = (group: Schema['Group']) =>
  action.run(() =>
    api.put('/groups/{name}', { name: group.name, body: { ...group, stopped: !group.stopped } }),
  )
const remove = (name: string) => api.delete('/groups/{name}', { name })
</script>

<template>
  <PageHeader
    title="Groups"
    about="They run maintenance. A table picks one with self-optimizing.group."
  >
    <GroupEditor v-if="canChange" />
  </PageHeader>
  <NoticeBox :message="action.error" />
  <div class="surface">
    <LoadedTable
      v-slot="{ row }"
      :of="groups"
      :headings="HEADINGS"
      :row-key="({ group }) => group.name"
      empty="No groups"
      hint="No table is maintained until its group is added."
    >
      <td>
        <strong>{{ row.group.name }}</strong>
        <span class="aside muted">{{ row.group.kind }}</span>
      </td>
      <td><StateBadge :state="stateOf(row)" /></td>
      <td>
        <MeterBar class="accent" :value="row.busy_threads" :max="row.group.threads" />
        <span class="aside">{{ row.busy_threads }} of {{ row.group.threads }}</span>
      </td>
      <td>{{ row.group.scheduling_policy }}</td>
      <td class="number">{{ count(row.running_jobs) }}</td>
      <td class="number">{{ count(row.pending_jobs) }}</td>
      <td class="number">{{ count(row.tables) }}</td>
      <td>{{ row.catalogs.join(', ') || NONE }}</td>
      <td class="actions">
        <template v-if="canChange">
          <GroupEditor :group="row.group" />
          <button @click="toggle(row.group)">{{ row.group.stopped ? 'Start' : 'Stop' }}</button>
          <DialogButton
            label="Remove"
            :title="`Remove the group ${row.group.name}?`"
            :submit="() => remove(row.group.name)"
            danger
          >
            <p>It must be stopped, and no catalog or table may name it.</p>
          </DialogButton>
        </template>
      </td>
    </LoadedTable>
  </div>
</template>
