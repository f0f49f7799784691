<script setup lang="ts">
import { ref } from 'vue'
import { useRouter } from 'vue-router'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import DialogButton from '@/components/DialogButton.vue'
import TextField from '@/components/TextField.vue'

const { spec } = defineProps<{ spec: () => Schema['JobSpec'] }>()
const name = ref('')
const router = useRouter()

async function save() {
  const body = { version: 1, name: name.value.trim(), job: spec() }
  await api.put('/templates/{name}', { name: body.name, body })
  await router.push('/templates')
}
</script>

<template>
  <DialogButton label="Save as template" title="Save as a template" confirm="Save" :submit="save">
    <TextField v-model="name" label="Name" hint="It replaces any template of that name" required />
  </DialogButton>
</template>
