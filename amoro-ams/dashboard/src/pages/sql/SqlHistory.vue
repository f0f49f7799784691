<script setup lang="ts">
import CardBox from '@/components/CardBox.vue'
import EmptyState from '@/components/EmptyState.vue'

defineProps<{ history: string[] }>()
defineEmits<{ pick: [sql: string] }>()
</script>

<template>
  <CardBox title="History">
    <EmptyState v-if="!history.length" title="Nothing has run in this tab" />
    <ol v-else>
      <li v-for="sql in history" :key="sql">
        <button class="clipped" :title="sql" @click="$emit('pick', sql)">
          <code>{{ sql }}</code>
        </button>
      </li>
    </ol>
  </CardBox>
</template>

<style scoped>
ol {
  max-height: 200px;
  padding: 6px;
  overflow-y: auto;
}
button {
  width: 100%;
  border: 0;
  font-weight: 400;
  text-align: left;
}
button:hover {
  background: var(--sunken);
}
</style>
