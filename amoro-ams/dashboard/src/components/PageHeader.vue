<script setup lang="ts">
import { watchEffect } from 'vue'

const props = defineProps<{ title: string; about?: string }>()
watchEffect(() => (document.title = `${props.title} · amoro`))
</script>

<template>
  <header class="row spread">
    <div>
      <div class="row">
        <h1>{{ title }}</h1>
        <slot name="badges" />
      </div>
      <p v-if="about" class="muted">{{ about }}</p>
    </div>
    <div class="row"><slot /></div>
  </header>
</template>
