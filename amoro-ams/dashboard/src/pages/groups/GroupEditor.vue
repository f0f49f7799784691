<script setup lang="ts">
import { ref } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import ChoiceField from '@/components/ChoiceField.vue'
import DialogButton from '@/components/DialogButton.vue'
import TextField from '@/components/TextField.vue'

const POLICIES = {
  quota: ['Quota', 'Next is the table that used the least of its quota in the last hour.'],
  balanced: ['Balanced', 'Next is the table that was optimized longest ago.'],
} as const

const KINDS = {
  local: ['Local', "Tasks run in the service's own process."],
  spark: ['Spark', 'Compactions go to a cluster through spark-submit.'],
} as const

/** Without a group, it adds one. */
const { group } = defineProps<{ group?: Schema['Group'] }>()

const fresh = () => ({
  name: group?.name ?? '',
  threads: `${group?.threads ?? 4}`,
  policy: group?.scheduling_policy ?? 'quota',
  kind: group?.kind ?? 'local',
  master: group?.spark?.master ?? '',
  executors: `${group?.spark?.executors ?? ''}`,
  cores: `${group?.spark?.cores ?? ''}`,
  memory: group?.spark?.memory ?? '',
})
const draft = ref(fresh())

function save() {
  const { name, threads, policy, kind, master, executors, cores, memory } = draft.value
  const count = (text: string) => (text === '' ? null : Number(text))
  const options = {
    master: master || null,
    executors: count(executors),
    cores: count(cores),
    memory: memory || null,
  }
  const spark = kind === 'spark' ? options : null
  const body = { ...group, name, kind, spark, threads: Number(threads), scheduling_policy: policy }
  return group ? api.put('/groups/{name}', { name, body }) : api.post('/groups', { body })
}
</script>

<template>
  <DialogButton
    :label="group ? 'Edit' : 'Add group'"
    :title="group ? `Edit the group ${group.name}` : 'Add a group'"
    confirm="Save"
    :primary="!group"
    :submit="save"
    @open="draft = fresh()"
  >
    <TextField v-if="!group" v-model="draft.name" label="Name" required />
    <TextField
      v-model="draft.threads"
      label="Threads"
      :hint="`The ${draft.kind === 'spark' ? 'jobs' : 'tasks'} that it runs at once`"
      type="number"
      min="1"
      required
    />
    <ChoiceField v-model="draft.policy" label="Scheduling policy" :choices="POLICIES" />
    <ChoiceField v-model="draft.kind" label="Kind" :choices="KINDS" />
    <template v-if="draft.kind === 'spark'">
      <TextField
        v-model="draft.master"
        label="Master"
        hint="One of spark.masters in amoro.toml; empty for the first"
      />
      <TextField v-model="draft.executors" label="Executors" type="number" min="1" />
      <TextField
        v-model="draft.cores"
        label="Cores"
        hint="Of each executor"
        type="number"
        min="1"
      />
      <TextField v-model="draft.memory" label="Memory" hint="For each running task, such as 2GiB" />
    </template>
  </DialogButton>
</template>
