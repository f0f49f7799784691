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

/** Without a group, it adds one. */
const { group } = defineProps<{ group?: Schema['Group'] }>()

const fresh = () => ({
  name: group?.name ?? '',
  threads: `${group?.threads ?? 4}`,
  policy: group?.scheduling_policy ?? 'quota',
})
const draft = ref(fresh())

function save() {
  const { name, threads, policy } = draft.value
  const body = { ...group, name, threads: Number(threads), scheduling_policy: policy }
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
      hint="The tasks that it runs at once"
      type="number"
      min="1"
      required
    />
    <ChoiceField v-model="draft.policy" label="Scheduling policy" :choices="POLICIES" />
  </DialogButton>
</template>
