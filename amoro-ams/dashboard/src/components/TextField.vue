<script setup lang="ts">
import FormField from './FormField.vue'

defineOptions({ inheritAttrs: false })
defineProps<{ label: string; hint?: string; lines?: number }>()
const text = defineModel<string>({ required: true })
const onInput = (event: Event) => (text.value = (event.target as HTMLInputElement).value)
</script>

<template>
  <FormField v-slot="{ control }" :label :hint>
    <component
      :is="lines ? 'textarea' : 'input'"
      :rows="lines"
      :value="text"
      autocomplete="off"
      spellcheck="false"
      v-bind="{ ...control, ...$attrs }"
      @input="onInput"
    />
  </FormField>
</template>
