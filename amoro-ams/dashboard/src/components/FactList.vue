<script setup lang="ts">
/** Facts that are missing or empty are left out. The slot takes more `dt` and `dd`. */
type Fact = string | number | string[] | null | undefined

const { facts } = defineProps<{ facts: Record<string, Fact> }>()
const known = () =>
  Object.entries(facts)
    .map(([label, value]) => [label, [value].flat().join(', ')])
    .filter(([, text]) => text)
</script>

<template>
  <dl>
    <template v-for="[label, text] in known()" :key="label">
      <dt>{{ label }}</dt>
      <dd>{{ text }}</dd>
    </template>
    <slot />
  </dl>
</template>

<style scoped>
dl {
  display: grid;
  grid-template-columns: fit-content(55%) minmax(0, 1fr);
  gap: 6px 24px;
  align-items: baseline;
}
dl :deep(dt) {
  color: var(--muted);
  overflow-wrap: anywhere;
}
</style>
