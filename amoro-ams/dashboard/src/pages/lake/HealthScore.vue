<script setup lang="ts">
import MeterBar from '@/components/MeterBar.vue'
import { NONE } from '@/format'
import { scoreTone } from './health'

defineProps<{ score?: number | null }>()
</script>

<template>
  <span v-if="score == null" class="muted">{{ NONE }}</span>
  <span v-else :class="scoreTone(score)">
    <strong class="number toned">{{ score }}</strong>
    <MeterBar :value="score" :max="100" />
  </span>
</template>

<style scoped>
strong {
  display: inline-block;
  width: 3ch;
  margin-right: 8px;
}
</style>
