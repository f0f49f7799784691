<script setup lang="ts">
import { useId } from 'vue'

/** The slot's control binds the attributes that tie it to the label and the hint. */
defineProps<{ label: string; hint?: string }>()
const id = useId()
</script>

<template>
  <div class="field">
    <label :for="id">{{ label }}</label>
    <slot :control="{ id, 'aria-describedby': hint && `${id}-hint` }" />
    <small v-if="hint" :id="`${id}-hint`" class="muted">{{ hint }}</small>
  </div>
</template>

<style scoped>
.field {
  display: flex;
  flex-direction: column;
  gap: 3px;
}
label {
  font-weight: 500;
}
</style>
