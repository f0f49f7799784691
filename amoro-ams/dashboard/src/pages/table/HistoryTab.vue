<script setup lang="ts">
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import EventList from '@/pages/events/EventList.vue'
import JobList from '@/pages/jobs/JobList.vue'
import TableHistory from './TableHistory.vue'

defineProps<{ table: Schema['TableDetail'] }>()
</script>

<template>
  <div class="columns">
    <CardBox title="DDL history" about="As the table records it">
      <TableHistory :table="table.name" kind="definition" />
    </CardBox>
    <CardBox title="Optimizing history" about="By any engine, as the table records it">
      <TableHistory :table="table.name" kind="maintenance" />
    </CardBox>
  </div>
  <CardBox title="Jobs" about="What this service ran on it">
    <JobList :table="table.name" :limit="10" />
  </CardBox>
  <EventList :table="table.name" :limit="10" />
</template>
