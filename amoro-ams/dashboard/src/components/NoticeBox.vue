<script setup lang="ts">
/** It shows nothing without a message. */
const { tone = 'bad' } = defineProps<{
  message?: string | null
  title?: string
  tone?: 'bad' | 'warn' | 'accent'
}>()
</script>

<template>
  <div
    v-if="message"
    class="notice row spread"
    :class="tone"
    :role="tone === 'bad' ? 'alert' : 'note'"
  >
    <p>
      <strong v-if="title" class="toned">{{ title }}</strong>
      {{ message }}
    </p>
    <slot />
  </div>
</template>

<style scoped>
.notice {
  padding: 9px 14px;
  border: 1px solid color-mix(in srgb, var(--tone) 30%, transparent);
  border-radius: var(--radius);
  background: color-mix(in srgb, var(--tone) 7%, var(--surface));
}
p {
  flex: 1;
}
strong {
  margin-right: 4px;
}
</style>
