<script setup lang="ts">
/** Its number is always written beside it, so screen readers pass over it. */
defineProps<{ value: number; max: number }>()
</script>

<template>
  <span class="meter" aria-hidden="true">
    <span v-if="value" :style="{ width: `${Math.min(value / max, 1) * 100}%` }" />
  </span>
</template>

<style scoped>
.meter {
  display: inline-block;
  width: var(--meter-width, 56px);
  height: 6px;
  border-radius: 3px;
  background: var(--sunken);
  vertical-align: middle;
}
.meter > span {
  display: block;
  min-width: 3px;
  height: 100%;
  border-radius: inherit;
  background: var(--tone);
}
</style>
