<script setup lang="ts" generic="T">
import type { Resource } from '@/use/resource'
import LoadingSign from './LoadingSign.vue'
import NoticeBox from './NoticeBox.vue'

defineProps<{ of: Resource<T> }>()
defineSlots<{ default?(props: { data: T }): unknown }>()
</script>

<template>
  <NoticeBox
    class="failure"
    :title="of.data === undefined ? 'Could not load this.' : 'This may be out of date.'"
    :message="of.error"
  >
    <button type="button" class="small" @click="of.reload">Try again</button>
  </NoticeBox>
  <slot v-if="of.data !== undefined" :data="of.data" />
  <LoadingSign v-else-if="!of.error" />
</template>

<style scoped>
.surface > .failure {
  margin: 12px;
}
</style>
