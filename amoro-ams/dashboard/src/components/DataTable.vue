<script setup lang="ts" generic="T">
import EmptyState from './EmptyState.vue'

/** The slot gives a row's cells. A heading that starts with `#` is over numbers. */
const { rowKey = (_: T, index: number) => index } = defineProps<{
  headings: string[]
  rows: T[]
  /** For rows that move, so that the focus moves with them. */
  rowKey?: (row: T, index: number) => string | number
  empty?: string
  hint?: string
}>()
defineSlots<{ default(props: { row: T }): unknown }>()
</script>

<template>
  <EmptyState v-if="empty && !rows.length" :title="empty">{{ hint }}</EmptyState>
  <div v-else class="data">
    <table>
      <thead>
        <tr>
          <th v-for="(text, at) in headings" :key="at" :class="{ number: text.startsWith('#') }">
            <span v-if="text === 'Actions'" class="unseen">Actions</span>
            <template v-else>{{ text.replace(/^#/, '') }}</template>
          </th>
        </tr>
      </thead>
      <tbody>
        <tr v-for="(row, index) in rows" :key="rowKey(row, index)"><slot :row /></tr>
      </tbody>
    </table>
  </div>
</template>
