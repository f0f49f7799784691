<script setup lang="ts">
import { ref } from 'vue'
import FormDialog from './FormDialog.vue'

defineProps<{
  label: string
  title: string
  /** The dialog's own button, if that is not `label` too. */
  confirm?: string
  submit: () => Promise<unknown>
  primary?: boolean
  danger?: boolean
  /** The form cannot be sent yet. */
  incomplete?: boolean
}>()
const emit = defineEmits<{ open: [] }>()

const isOpen = ref(false)
function open() {
  emit('open')
  isOpen.value = true
}
</script>

<template>
  <button type="button" :class="{ primary, bad: danger }" @click="open">{{ label }}</button>
  <Teleport v-if="isOpen" to="body">
    <FormDialog
      :title
      :confirm="confirm ?? label"
      :submit
      :danger
      :disabled="incomplete"
      @close="isOpen = false"
    >
      <slot />
    </FormDialog>
  </Teleport>
</template>
