<script setup lang="ts">
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import FilterSelect from '@/components/FilterSelect.vue'
import PageHeader from '@/components/PageHeader.vue'
import { canChange } from '@/session'
import { useQuery } from '@/use/query'
import JobList from './JobList.vue'

const STATES: Schema['JobState'][] = ['pending', 'running', 'completed', 'failed']
const KINDS: Schema['JobKind'][] = ['maintenance', 'ingestion']

const state = useQuery<Schema['JobState']>('state')
const kind = useQuery<Schema['JobKind']>('kind')
</script>

<template>
  <PageHeader title="Jobs">
    <RouterLink v-if="canChange" class="button primary" to="/jobs/new">New job</RouterLink>
  </PageHeader>
  <CardBox title="Maintenance and ingestion" about="Newest first">
    <template #tools>
      <FilterSelect v-model="state" label="State" all="All states" :options="STATES" />
      <FilterSelect v-model="kind" label="Kind" all="All kinds" :options="KINDS" />
    </template>
    <JobList :state="state || undefined" :kind="kind || undefined" />
  </CardBox>
</template>
