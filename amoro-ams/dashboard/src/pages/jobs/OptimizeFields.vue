<script setup lang="ts">
import ChoiceField from '@/components/ChoiceField.vue'
import TextField from '@/components/TextField.vue'
import type { MaintenanceDraft } from './maintenance'

const MODES = {
  auto: ['Automatic', 'Whatever is worth compacting. With a sort or a Z-order, that is full.'],
  minor: ['Minor', 'Merges small files, and folds the deletes of larger ones.'],
  major: ['Major', 'Also merges undersized files, and rewrites those with many deleted rows.'],
  full: ['Full', 'Also rewrites every file with deletes, another codec or an old partitioning.'],
} as const
const LAYOUTS = {
  'bin-pack': [
    'Bin-pack',
    'Packs rows into files of the target size, in the table’s own order if it has one.',
  ],
  sort: ['Sort', 'Best when queries filter on the first column.'],
  zorder: ['Z-order', 'Keeps rows close in several columns at once.'],
} as const

const draft = defineModel<MaintenanceDraft>({ required: true })
</script>

<template>
  <ChoiceField v-model="draft.mode" label="Mode" :choices="MODES" />
  <ChoiceField v-model="draft.layout" label="Layout" :choices="LAYOUTS" />
  <TextField
    v-if="draft.layout !== 'bin-pack'"
    v-model="draft.columns"
    label="Columns"
    :hint="draft.layout === 'sort' ? 'Such as: region, ts DESC' : 'Such as: region, ts'"
    pattern=".*[^\s,].*"
    required
  />
  <TextField
    v-model="draft.filter"
    label="Filter"
    hint="Only files that may hold such rows, as in ts >= '2026-01-01'"
  />
  <label class="check">
    <input v-model="draft.verify" type="checkbox" />
    Read the output back before the commit
  </label>
</template>
