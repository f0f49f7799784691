<script setup lang="ts">
import type { Schema } from '@/api/types'
import NoticeBox from '@/components/NoticeBox.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { plural } from '@/format'

defineProps<{ summary: Schema['TableSummary'] }>()
</script>

<template>
  <NoticeBox :title="`${plural(summary.failures, 'failure')} in a row.`" :message="summary.error">
    <span v-if="summary.retry_ms" class="muted">
      Next try:
      <TimeAgo :ms="summary.retry_ms" />
    </span>
  </NoticeBox>
  <NoticeBox v-for="why in summary.skipped" :key="why" tone="warn" title="Skipped" :message="why" />
</template>
