<script setup lang="ts">
import PageHeader from '@/components/PageHeader.vue'
import EventList from './EventList.vue'
</script>

<template>
  <PageHeader title="Events" />
  <EventList :limit="50" />
</template>
