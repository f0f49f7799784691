<script setup lang="ts">
import { ref } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import DialogButton from '@/components/DialogButton.vue'
import TextField from '@/components/TextField.vue'
import { hasEnded } from './describe'
import RetargetButton from './RetargetButton.vue'
import SaveTemplate from './SaveTemplate.vue'

const { job } = defineProps<{ job: Schema['Job'] }>()
const id = job.id
const typedName = ref('')

const kill = () => api.post('/jobs/{id}/kill', { id })
const restart = () => api.post('/jobs/{id}/restart', { id })
const clone = (body: Schema['Retarget']) => api.post('/jobs/{id}/clone', { id, body })
const wipe = () => api.post('/jobs/{id}/wipe-and-restart', { id, body: { table: typedName.value } })
</script>

<template>
  <SaveTemplate :spec="() => job.spec" />
  <RetargetButton label="Clone" :title="`Clone job ${id}`" :spec="job.spec" :submit="clone" />
  <DialogButton v-if="!hasEnded(job)" label="Kill" :title="`Kill job ${id}?`" :submit="kill" danger>
    <p>What it has committed stays. It removes the rest of its files, and can be restarted.</p>
  </DialogButton>
  <template v-else>
    <DialogButton label="Restart" :title="`Restart job ${id}?`" :submit="restart">
      <p v-if="job.spec.kind === 'ingestion'">It goes on where it last committed.</p>
      <p v-else>It plans again, on the table as it is now.</p>
    </DialogButton>
    <DialogButton
      v-if="job.spec.kind === 'ingestion'"
      label="Wipe and restart"
      title="Wipe the table and restart?"
      :submit="wipe"
      :incomplete="typedName !== job.spec.table"
      danger
      @open="typedName = ''"
    >
      <p>
        This deletes
        <strong>{{ job.spec.table }}</strong>
        with all of its rows and history, and loads it again from the start. It cannot be undone.
      </p>
      <TextField v-model="typedName" label="Type the table's name to confirm" />
    </DialogButton>
  </template>
</template>
