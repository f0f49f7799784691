<script setup lang="ts">
import type { Preview } from './preview'

const { preview } = defineProps<{ preview: Preview }>()

function run(event: Event) {
  if ((event.target as HTMLButtonElement).form?.reportValidity()) preview.run()
}
</script>

<template>
  <button type="button" :disabled="preview.action.busy" @click="run">Preview</button>
</template>
