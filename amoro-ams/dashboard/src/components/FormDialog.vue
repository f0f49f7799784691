<script setup lang="ts">
import { onMounted, useTemplateRef } from 'vue'
import { useAction } from '@/use/action'
import NoticeBox from './NoticeBox.vue'

/** It closes once `submit` succeeds, and otherwise shows why that failed. */
const props = defineProps<{
  title: string
  confirm: string
  submit: () => Promise<unknown>
  danger?: boolean
  disabled?: boolean
}>()
const emit = defineEmits<{ close: [] }>()

const dialog = useTemplateRef('dialog')
const action = useAction()
// The browser's own event comes late, and would undo a quick reopening.
function close(): void {
  dialog.value?.close()
  emit('close')
}
const send = () => action.run(() => props.submit().then(close))
onMounted(() => dialog.value?.showModal())
</script>

<template>
  <dialog ref="dialog" class="surface" :aria-label="title" @cancel.prevent="close" @close="close">
    <form class="stack" @submit.prevent="send">
      <h2>{{ title }}</h2>
      <slot />
      <NoticeBox :message="action.error" />
      <div class="row end">
        <button type="button" @click="close">Cancel</button>
        <button class="primary" :class="{ bad: danger }" :disabled="disabled || action.busy">
          {{ confirm }}
        </button>
      </div>
    </form>
  </dialog>
</template>

<style scoped>
dialog {
  width: 460px;
  padding: 20px;
  color: var(--text);
  box-shadow: 0 16px 48px #0004;
}
dialog::backdrop {
  background: #0a0e1480;
}
h2 {
  font-size: 1.05rem;
}
</style>
