<script setup lang="ts">
export interface Tile {
  label: string
  value: string
  note?: string
  tone?: string | false
}

defineProps<{ tiles: Tile[] }>()
</script>

<template>
  <dl>
    <div v-for="tile in tiles" :key="tile.label" class="surface">
      <dt class="muted">{{ tile.label }}</dt>
      <dd class="value" :class="tile.tone && ['toned', tile.tone]">{{ tile.value }}</dd>
      <dd v-if="tile.note" class="muted">
        <small>{{ tile.note }}</small>
      </dd>
    </div>
  </dl>
</template>

<style scoped>
dl {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(150px, 1fr));
  gap: 12px;
}
div {
  padding: 11px 16px;
}
.value {
  font-size: 1.4rem;
  font-weight: 600;
  line-height: 1.35;
  letter-spacing: -0.01em;
}
</style>
