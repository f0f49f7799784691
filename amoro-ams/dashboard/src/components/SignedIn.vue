<script setup lang="ts">
import { watchEffect } from 'vue'
import { api } from '@/api/client'
import { session } from '@/session'
import { useResource } from '@/use/resource'
import EmptyState from './EmptyState.vue'
import LoadState from './LoadState.vue'

const status = useResource(() => api.get('/status'))
watchEffect(() => (session.status = status.data))
</script>

<template>
  <LoadState v-if="!session.status" :of="status" />
  <RouterView v-else-if="session.status.leading" v-slot="{ Component, route }">
    <component :is="Component" :key="route.params.table ?? route.path" />
  </RouterView>
  <EmptyState v-else class="surface" title="This process is a standby">
    It takes over if the leader stops, and this page then loads by itself. Until then, open the
    process whose /health answers 200.
  </EmptyState>
</template>
