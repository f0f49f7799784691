<script setup lang="ts">
import { toTable } from '@/links'

defineProps<{ table: string }>()
</script>

<template>
  <RouterLink :to="toTable(table)">{{ table }}</RouterLink>
</template>
