<script setup lang="ts">
import SelectField from '@/components/SelectField.vue'
import TextField from '@/components/TextField.vue'
import { takes, type MaintenanceDraft } from './maintenance'
import OptimizeFields from './OptimizeFields.vue'

defineProps<{ actions: string[] }>()
const draft = defineModel<MaintenanceDraft>({ required: true })
</script>

<template>
  <SelectField
    v-model="draft.action"
    label="Action"
    hint="An option that is left empty comes from the table's properties"
    :options="actions"
  />
  <OptimizeFields v-if="takes(draft.action, 'optimize')" v-model="draft" />
  <TextField
    v-if="takes(draft.action, 'older_than')"
    v-model="draft.olderThan"
    label="Older than"
    hint="An age such as 3d, or a time"
  />
  <TextField
    v-if="takes(draft.action, 'retain_last')"
    v-model="draft.retainLast"
    label="Snapshots to keep"
    type="number"
    min="1"
  />
  <TextField
    v-if="takes(draft.action, 'column')"
    v-model="draft.column"
    label="Column"
    hint="It tells a row's age"
  />
  <TextField
    v-if="takes(draft.action, 'options')"
    v-model="draft.options"
    label="Options"
    hint="A line of key=value for each"
    :lines="3"
  />
</template>
