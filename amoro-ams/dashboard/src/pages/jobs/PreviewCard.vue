<script setup lang="ts">
import CardBox from '@/components/CardBox.vue'
import EmptyState from '@/components/EmptyState.vue'
import LoadingSign from '@/components/LoadingSign.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import type { Preview } from './preview'
import PreviewReport from './PreviewReport.vue'

defineProps<{ preview: Preview }>()
</script>

<template>
  <CardBox title="Preview">
    <LoadingSign v-if="preview.action.busy" />
    <div v-else-if="preview.action.error" class="padded">
      <NoticeBox :message="preview.action.error" />
    </div>
    <PreviewReport v-else-if="preview.report" :report="preview.report" />
    <EmptyState v-else title="No preview yet">
      A preview plans the work and changes nothing.
    </EmptyState>
  </CardBox>
</template>
