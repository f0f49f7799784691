<script setup lang="ts">
import EmptyState from '@/components/EmptyState.vue'
import PageHeader from '@/components/PageHeader.vue'
</script>

<template>
  <PageHeader title="Not found" />
  <EmptyState class="surface" title="There is no such page">
    <RouterLink to="/">Go to the lake</RouterLink>
  </EmptyState>
</template>
