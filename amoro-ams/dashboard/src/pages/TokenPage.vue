<script setup lang="ts">
import { onMounted, ref, useTemplateRef } from 'vue'
import BrandMark from '@/components/BrandMark.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import TextField from '@/components/TextField.vue'
import { session, signIn } from '@/session'

const token = ref('')
const form = useTemplateRef('form')
onMounted(() => form.value?.querySelector('input')?.focus())
</script>

<template>
  <main>
    <form ref="form" class="surface stack" @submit.prevent="signIn(token.trim())">
      <BrandMark />
      <h1>Sign in</h1>
      <TextField
        v-model="token"
        label="Token"
        hint="The service's admin token or its read token. It is kept until this tab closes."
        type="password"
        pattern="\s*[!-~]+\s*"
        required
      />
      <NoticeBox :message="session.token && 'The service refused that token.'" />
      <button class="primary">Sign in</button>
    </form>
  </main>
</template>

<style scoped>
main {
  display: grid;
  place-items: center;
  min-height: 90vh;
  padding: 16px;
}
form {
  max-width: 380px;
  padding: 28px;
}
</style>
