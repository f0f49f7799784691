<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import EmptyState from '@/components/EmptyState.vue'
import { bytes, count, plural } from '@/format'

const { classes } = defineProps<{ classes: Schema['SizeClass'][]; target: number }>()
const most = computed(() => Math.max(0, ...classes.map(({ files }) => files)))

function label(at: number) {
  const limit = classes[at]?.up_to_bytes
  return limit ? `≤\u00a0${bytes(limit)}` : `>\u00a0${bytes(classes[at - 1]?.up_to_bytes ?? 0)}`
}
</script>

<template>
  <CardBox title="File sizes" :about="`Data files by size. The target is ${bytes(target)}.`">
    <EmptyState v-if="!most" title="No data files" />
    <ol v-else class="padded">
      <li
        v-for="(size, at) in classes"
        :key="at"
        :title="`${plural(size.files, 'file')}, ${bytes(size.bytes)}`"
      >
        <span class="plot">
          <small :class="{ muted: !size.files }">{{ count(size.files) }}</small>
          <span v-if="size.files" class="bar" :style="{ height: `${(size.files / most) * 85}%` }" />
        </span>
        <small class="label muted">{{ label(at) }}</small>
      </li>
    </ol>
  </CardBox>
</template>

<style scoped>
ol {
  display: grid;
  grid-auto-columns: minmax(0, 1fr);
  grid-auto-flow: column;
  text-align: center;
}
.plot {
  display: flex;
  flex-direction: column;
  align-items: center;
  justify-content: end;
  height: 170px;
  margin-bottom: 4px;
  border-bottom: 1px solid var(--edge);
}
.label {
  display: block;
  padding-inline: 4px;
}
.bar {
  width: 62%;
  min-height: 2px;
  border-radius: 3px 3px 0 0;
  background: var(--accent);
}
</style>
