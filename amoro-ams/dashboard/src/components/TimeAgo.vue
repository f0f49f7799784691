<script setup lang="ts">
import { computed } from 'vue'
import { NONE, relative } from '@/format'
import { now } from '@/use/now'

const { ms } = defineProps<{ ms?: number | null }>()
const date = computed(() => new Date(ms ?? NaN))
</script>

<template>
  <time v-if="ms" :datetime="date.toJSON()" :title="date.toString()">{{ relative(ms, now) }}</time>
  <span v-else class="muted">{{ NONE }}</span>
</template>
