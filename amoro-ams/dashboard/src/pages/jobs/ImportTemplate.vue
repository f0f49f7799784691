<script setup lang="ts">
import { ref } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import DialogButton from '@/components/DialogButton.vue'
import FormField from '@/components/FormField.vue'
import TextField from '@/components/TextField.vue'

const name = ref('')
let file: File | undefined

function choose(event: Event) {
  file = (event.target as HTMLInputElement).files?.[0]
  name.value ||= file?.name.replace(/\.json$/i, '') ?? ''
}

/** The service checks the rest. */
function parse(text = ''): Schema['Template'] {
  try {
    return JSON.parse(text)
  } catch {
    throw new Error('That file is not JSON. Choose one that was exported as a template.')
  }
}

const submit = async () =>
  api.put('/templates/{name}', { name: name.value.trim(), body: parse(await file?.text()) })
</script>

<template>
  <DialogButton label="Import" title="Import a template" :submit @open="name = ''">
    <FormField v-slot="{ control }" label="File">
      <input v-bind="control" type="file" accept=".json" required @change="choose" />
    </FormField>
    <TextField v-model="name" label="Name" hint="It replaces any template of that name" required />
  </DialogButton>
</template>
