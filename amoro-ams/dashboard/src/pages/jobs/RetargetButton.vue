<script setup lang="ts">
import { ref } from 'vue'
import type { Schema } from '@/api/types'
import DialogButton from '@/components/DialogButton.vue'
import { describe } from './describe'
import { useOpenJob } from './open'
import TableField from './TableField.vue'

/** Submits a job like `spec`, on its table or another. */
const { spec, submit } = defineProps<{
  label: string
  title: string
  spec: Schema['JobSpec']
  submit: (body: Schema['Retarget']) => Promise<Schema['Job']>
}>()
const table = ref('')
const openJob = useOpenJob()
</script>

<template>
  <DialogButton
    :label
    :title
    :submit="() => submit({ table }).then(openJob)"
    @open="table = spec.table"
  >
    <p>{{ describe(spec) }}</p>
    <TableField v-model="table" />
    <p v-if="spec.kind === 'ingestion'" class="muted">
      A new job reads its source from the beginning. A table with no key gets the rows again, unless
      the job dedupes.
    </p>
  </DialogButton>
</template>
