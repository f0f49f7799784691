<script setup lang="ts">
import { useId } from 'vue'
import { api } from '@/api/client'
import TextField from '@/components/TextField.vue'
import { SLOWLY, useResource } from '@/use/resource'

const table = defineModel<string>({ required: true })
const list = useId()
const matches = useResource(
  () => api.get('/tables', { query: { search: table.value, limit: 10 } }),
  SLOWLY,
)
</script>

<template>
  <TextField v-model="table" label="Table" hint="As catalog.namespace.table" :list required />
  <datalist :id="list">
    <option v-for="{ name } in matches.data?.items" :key="name" :value="name" />
  </datalist>
</template>
