<script setup lang="ts">
import { api } from '@/api/client'
import CardBox from '@/components/CardBox.vue'
import FactList from '@/components/FactList.vue'
import LoadState from '@/components/LoadState.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import PageHeader from '@/components/PageHeader.vue'
import StateBadge from '@/components/StateBadge.vue'
import { metrics } from '@/format'
import { canChange } from '@/session'
import { useResource } from '@/use/resource'
import { describe, hasEnded, stateOf } from './describe'
import JobActions from './JobActions.vue'
import JobDetails from './JobDetails.vue'
import JobLog from './JobLog.vue'

const { id } = defineProps<{ id: number }>()
const job = useResource(
  () => api.get('/jobs/{id}', { id }),
  (data) => (data && !hasEnded(data) ? 1000 : 5000),
)
</script>

<template>
  <PageHeader :title="`Job ${id}`" :about="job.data && describe(job.data.spec)">
    <template #badges><StateBadge v-if="job.data" :state="stateOf(job.data)" /></template>
    <JobActions v-if="job.data && canChange" :job="job.data" />
  </PageHeader>
  <LoadState v-slot="{ data }" :of="job">
    <NoticeBox :message="data.error" :tone="data.killed ? 'warn' : 'bad'" />
    <div class="columns">
      <JobDetails :job="data" />
      <CardBox title="Metrics" about="Of committed work">
        <FactList class="padded" :facts="metrics(data.metrics)" />
      </CardBox>
    </div>
    <JobLog :id :is-live="!hasEnded(data)" />
  </LoadState>
</template>
