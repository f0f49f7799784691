<script setup lang="ts">
import { computed } from 'vue'
import FormField from '@/components/FormField.vue'
import SelectField from '@/components/SelectField.vue'
import TextField from '@/components/TextField.vue'
import { isTopic, type IngestionDraft } from './ingestion'

const FILE_FORMATS = ['parquet', 'csv', 'json'] as const

defineProps<{ sources: IngestionDraft['source'][]; formats: string[] }>()
const draft = defineModel<IngestionDraft>({ required: true })

const type = computed(() => draft.value.source.type)
const fromHint = computed(() => {
  if (type.value === 'files') return 'A glob in the source’s folder, such as orders/*.parquet'
  if (isTopic(type.value)) return 'The topic'
  return type.value ? 'The table, such as sales.orders' : 'Files, a topic or a table'
})
</script>

<template>
  <div class="fields">
    <FormField v-slot="{ control }" label="Source" hint="A configured source, or a catalog">
      <select v-model="draft.source" v-bind="control" required>
        <option v-for="source in sources" :key="source.name" :value="source">
          {{ source.name }} ({{ source.type }})
        </option>
      </select>
    </FormField>
    <TextField v-model="draft.from" label="From" :hint="fromHint" required />
    <SelectField
      v-if="type === 'files'"
      v-model="draft.fileFormat"
      label="File format"
      none="By the files' names"
      :options="FILE_FORMATS"
    />
    <TextField
      v-if="type === 'postgres'"
      v-model="draft.cursor"
      label="Cursor"
      hint="A column that rises with each new or changed row"
    />
  </div>
  <div class="fields">
    <TextField v-model="draft.key" label="Key" hint="The columns that identify a row" />
    <TextField
      v-model="draft.ordering"
      label="Ordering field"
      hint="Of two rows with one key, the greater stays"
    />
  </div>
  <label class="check">
    <input v-model="draft.dedupe" type="checkbox" />
    Dedupe: drop rows that the table has already
  </label>
  <label v-if="isTopic(type)" class="check">
    <input v-model="draft.skipBadMessages" type="checkbox" />
    Skip messages that do not fit the table
  </label>
  <label class="check">
    <input v-model="draft.continuous" type="checkbox" />
    Continuous: go on until it is killed
  </label>
  <TextField
    v-if="draft.continuous"
    v-model="draft.interval"
    label="Time between commits"
    placeholder="30s"
  />
  <h2>If the table is new</h2>
  <div class="fields">
    <SelectField
      v-model="draft.format"
      label="Table format"
      none="The catalog's own"
      :options="formats"
    />
    <TextField v-model="draft.partitioning" label="Partitioning" hint="Such as: day(ts), region" />
  </div>
  <TextField
    v-model="draft.properties"
    label="Properties"
    hint="A line of key=value for each"
    :lines="2"
  />
</template>
