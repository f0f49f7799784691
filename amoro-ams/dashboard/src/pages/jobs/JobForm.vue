<script setup lang="ts">
import { ref } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import ChoiceField from '@/components/ChoiceField.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import { useAction } from '@/use/action'
import { ingestionDraft, ingestionSpec, type IngestionDraft } from './ingestion'
import IngestionFields from './IngestionFields.vue'
import { maintenanceDraft, maintenanceSpec } from './maintenance'
import MaintenanceFields from './MaintenanceFields.vue'
import { useOpenJob } from './open'
import { usePreview } from './preview'
import PreviewButton from './PreviewButton.vue'
import PreviewCard from './PreviewCard.vue'
import SaveTemplate from './SaveTemplate.vue'
import TableField from './TableField.vue'

const KINDS = {
  ingestion: [
    'Ingestion',
    'Loads files, a topic or a table into a table, which it creates if need be.',
  ],
  maintenance: ['Maintenance', 'Runs one action on one table.'],
} as const

defineProps<{ sources: IngestionDraft['source'][]; formats: string[]; actions: string[] }>()

const kind = ref<keyof typeof KINDS>('ingestion')
const table = ref('')
const ingestion = ref(ingestionDraft())
const maintenance = ref(maintenanceDraft())

const maintenanceJob = () => maintenanceSpec(table.value, maintenance.value)
const spec = (): Schema['JobSpec'] =>
  kind.value === 'maintenance'
    ? { kind: 'maintenance', ...maintenanceJob() }
    : { kind: 'ingestion', ...ingestionSpec(table.value, ingestion.value) }

const action = useAction()
const preview = usePreview(maintenanceJob, () => [table.value, maintenance.value])
const openJob = useOpenJob()
const submit = () => action.run(() => api.post('/jobs', { body: spec() }).then(openJob))
</script>

<template>
  <div class="columns" :class="kind">
    <form class="surface stack padded" @submit.prevent="submit">
      <ChoiceField v-model="kind" label="Kind" :choices="KINDS" />
      <TableField v-model="table" />
      <IngestionFields v-if="kind === 'ingestion'" v-model="ingestion" :sources :formats />
      <MaintenanceFields v-else v-model="maintenance" :actions />
      <NoticeBox :message="action.error" />
      <div class="row">
        <PreviewButton v-if="kind === 'maintenance'" :preview />
        <SaveTemplate :spec />
        <button class="primary" :disabled="action.busy">Submit</button>
      </div>
    </form>
    <PreviewCard v-if="kind === 'maintenance'" :preview />
  </div>
</template>

<style scoped>
.ingestion {
  max-width: 720px;
}
</style>
