<script setup lang="ts">
import { ref } from 'vue'
import CardBox from '@/components/CardBox.vue'
import PageSwitch from '@/components/PageSwitch.vue'
import { duration, plural } from '@/format'
import type { Result } from './run'

const LIMIT = 100

const { result } = defineProps<{ number: number; result: Result }>()
const offset = ref(0)

const isNumber = (at: number) => result.rows.some((row) => /^[-\d]/.test(row[at] ?? ''))
const numbers = result.columns.map((_, at) => isNumber(at))
const shown = (cell: string): string => (cell.startsWith('"') ? JSON.parse(cell) : cell)
</script>

<template>
  <CardBox :title="`Result ${number}`">
    <template #tools>
      <strong v-if="result.truncated" class="toned warn">
        Truncated: there are more rows than the service returns.
      </strong>
      <span class="muted">
        {{ plural(result.rows.length, 'row') }} in {{ duration(result.elapsed_ms) }}
      </span>
    </template>
    <p v-if="!result.columns.length" class="padded muted">Done</p>
    <div v-else class="data">
      <table>
        <thead>
          <tr>
            <th
              v-for="({ name, type }, at) in result.columns"
              :key="at"
              :class="{ number: numbers[at] }"
            >
              <strong>{{ name }}</strong>
              <span class="type clipped" :title="type">{{ type }}</span>
            </th>
          </tr>
        </thead>
        <tbody>
          <tr v-for="(row, index) in result.rows.slice(offset, offset + LIMIT)" :key="index">
            <td v-for="(cell, at) in row" :key="at" :class="{ number: numbers[at] }">
              <i v-if="cell === 'null'" class="muted">NULL</i>
              <pre v-else>{{ shown(cell) }}</pre>
            </td>
          </tr>
        </tbody>
      </table>
    </div>
    <PageSwitch :total="result.rows.length" :limit="LIMIT" :offset @go="offset = $event" />
  </CardBox>
</template>

<style scoped>
/* The spare width goes after the last column, so that values stay together. */
tr::after {
  content: '';
  display: table-cell;
  width: 100%;
}
tbody tr::after {
  border-top: 1px solid var(--line);
}
th strong {
  color: var(--text);
}
.type {
  display: block;
  max-width: 30ch;
  font-weight: 400;
}
td {
  padding-block: 5px;
}
pre {
  width: max-content;
  max-width: 100ch;
}
.number > * {
  margin-left: auto;
}
</style>
