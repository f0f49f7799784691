<script setup lang="ts" generic="T extends string">
import { useId } from 'vue'

/** Each choice has a name, and a line that explains it. */
defineProps<{ label: string; choices: Record<T, readonly [string, string]> }>()
const chosen = defineModel<T>({ required: true })
const name = useId()
</script>

<template>
  <fieldset :aria-describedby="name">
    <legend>{{ label }}</legend>
    <div class="row">
      <label v-for="value in Object.keys(choices) as T[]" :key="value" class="check">
        <input v-model="chosen" type="radio" :name :value />
        {{ choices[value][0] }}
      </label>
    </div>
    <small :id="name" class="muted">{{ choices[chosen][1] }}</small>
  </fieldset>
</template>

<style scoped>
fieldset {
  display: grid;
  gap: 3px;
  margin: 0;
  padding: 0;
  border: 0;
}
legend {
  padding: 0 0 3px;
  font-weight: 500;
}
label {
  padding: 5px 12px 5px 9px;
  border: 1px solid var(--edge);
  border-radius: 6px;
  cursor: pointer;
}
label:has(:checked) {
  border-color: var(--accent);
  background: color-mix(in srgb, var(--accent) 7%, transparent);
}
input {
  margin: 0;
}
</style>
