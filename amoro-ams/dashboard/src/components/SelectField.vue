<script setup lang="ts" generic="T extends string">
import FormField from './FormField.vue'

/** With `none`, the empty value is a choice of that name. */
defineProps<{ label: string; hint?: string; options: readonly T[]; none?: string }>()
const chosen = defineModel<T>({ required: true })
</script>

<template>
  <FormField v-slot="{ control }" :label :hint>
    <select v-model="chosen" v-bind="control" :required="!none">
      <option v-if="none" value="">{{ none }}</option>
      <option v-for="option in options" :key="option">{{ option }}</option>
    </select>
  </FormField>
</template>
