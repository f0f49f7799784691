<script setup lang="ts">
import type { Schema } from '@/api/types'
import EmptyState from '@/components/EmptyState.vue'
import CompactForm from './CompactForm.vue'
import ScheduleList from './ScheduleList.vue'

defineProps<{ table: Schema['TableDetail'] }>()
</script>

<template>
  <CompactForm v-if="table.actions.includes('optimize')" :table="table.name" />
  <EmptyState v-else class="surface" title="Its format has no compaction" />
  <ScheduleList :table="table.name" />
</template>
