<script setup lang="ts">
import { toJob } from '@/links'

defineProps<{ id?: number | null }>()
</script>

<template>
  <RouterLink v-if="id" :to="toJob(id)" :aria-label="`Job ${id}`">#{{ id }}</RouterLink>
</template>
