<script setup lang="ts">
import { nextTick, useTemplateRef, watch } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import EmptyState from '@/components/EmptyState.vue'
import LoadState from '@/components/LoadState.vue'
import { useResource } from '@/use/resource'

const MAX_LINES = 2000

const { id, isLive } = defineProps<{ id: number; isLive: boolean }>()

let lines: Schema['LogLine'][] = []
async function loadMore() {
  const known = lines
  const more = await api.get('/jobs/{id}/logs', { id, query: { after: known.at(-1)?.line } })
  return (lines = [...known, ...more].slice(-MAX_LINES))
}
const log = useResource(loadMore, () => (isLive ? 1000 : 5000))
watch(() => isLive, log.reload)

// It follows the end, unless the reader has scrolled up.
const box = useTemplateRef('box')
watch(
  () => log.data?.at(-1)?.line,
  async () => {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = box.value ?? {}
    if (scrollHeight - scrollTop - clientHeight > 20) return
    await nextTick()
    box.value?.scrollTo({ top: box.value.scrollHeight })
  },
)
</script>

<template>
  <CardBox title="Log">
    <template #tools><small v-if="isLive" class="muted">Following</small></template>
    <LoadState v-slot="{ data }" :of="log">
      <EmptyState v-if="!data.length" title="No lines yet" />
      <div v-else ref="box" class="log padded" role="log" aria-label="Lines" tabindex="0">
        <template v-for="{ line, timestamp_ms, message } in data" :key="line">
          <code class="muted">{{ new Date(timestamp_ms).toLocaleString('sv') }}</code>
          <pre>{{ message }}</pre>
        </template>
      </div>
    </LoadState>
  </CardBox>
</template>

<style scoped>
.log {
  display: grid;
  grid-template-columns: fit-content(35%) minmax(0, 1fr);
  gap: 2px 16px;
  max-height: 420px;
  overflow-y: auto;
}
</style>
