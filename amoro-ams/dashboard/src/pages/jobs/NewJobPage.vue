<script setup lang="ts">
import { api } from '@/api/client'
import EmptyState from '@/components/EmptyState.vue'
import LoadState from '@/components/LoadState.vue'
import PageHeader from '@/components/PageHeader.vue'
import { canChange } from '@/session'
import { SLOWLY, useResource } from '@/use/resource'
import JobForm from './JobForm.vue'

const offer = useResource(async () => {
  const [sources, catalogs, formats] = await Promise.all([
    api.get('/sources'),
    api.get('/catalogs'),
    api.get('/formats'),
  ])
  return {
    sources: [
      ...sources.map(({ name, type }) => ({ name, type })),
      ...catalogs.map(({ name }) => ({ name, type: 'table' })),
    ],
    formats: formats.map(({ name }) => name),
    actions: [...new Set(formats.flatMap(({ actions }) => actions))],
  }
}, SLOWLY)
</script>

<template>
  <PageHeader title="New job" />
  <EmptyState v-if="!canChange" class="surface" title="Submitting a job needs the admin token" />
  <LoadState v-else v-slot="{ data }" :of="offer"><JobForm v-bind="data" /></LoadState>
</template>
