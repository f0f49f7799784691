<script setup lang="ts">
import { ref, useTemplateRef } from 'vue'

const { text } = defineProps<{ text: string }>()
const code = useTemplateRef('code')
const isCopied = ref(false)

async function copy() {
  try {
    await navigator.clipboard.writeText(text)
    isCopied.value = true
  } catch {
    // A page over plain HTTP has no clipboard.
    if (code.value) getSelection()?.selectAllChildren(code.value)
  }
}
</script>

<template>
  <span class="row">
    <code ref="code">{{ text }}</code>
    <button class="small" @click="copy" @blur="isCopied = false">
      {{ isCopied ? 'Copied' : 'Copy' }}
    </button>
  </span>
</template>
