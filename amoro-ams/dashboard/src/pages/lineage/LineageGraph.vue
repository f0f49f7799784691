<script setup lang="ts">
import { computed } from 'vue'
import type { Schema } from '@/api/types'
import TableLink from '@/components/TableLink.vue'
import { BOX, layOut } from './layout'

const { links } = defineProps<{ links: Schema['Lineage'][] }>()
const graph = computed(() => layOut(links))
</script>

<template>
  <figure class="surface" aria-label="Graph">
    <svg :width="graph.width" :height="graph.height">
      <marker id="arrow" markerWidth="6" markerHeight="6" refX="5" refY="3" orient="auto">
        <path d="M1 .5 5 3 1 5.5" />
      </marker>
      <path v-for="(d, at) in graph.curves" :key="at" :d marker-end="url(#arrow)" />
      <foreignObject
        v-for="({ name, source, x, y }, at) in graph.boxes"
        :key="at"
        :x
        :y
        v-bind="BOX"
      >
        <div class="box surface" :class="{ outside: source }" :title="name">
          <small class="muted clipped">{{ source ?? 'table' }}</small>
          <span v-if="source" class="clipped">{{ name }}</span>
          <TableLink v-else class="clipped" :table="name" />
        </div>
      </foreignObject>
    </svg>
  </figure>
</template>

<style scoped>
figure {
  max-height: 70vh;
  margin: 0;
  padding: 24px;
  overflow: auto;
}
svg {
  display: block;
  overflow: visible;
}
path {
  fill: none;
  stroke: var(--muted);
  stroke-width: 1.3;
}
.box {
  display: grid;
  align-content: center;
  height: 100%;
  padding-inline: 12px;
  border-color: var(--edge);
}
.outside {
  border-style: dashed;
  background: var(--page);
}
</style>
