<script setup lang="ts">
import { ref } from 'vue'
import { api } from '@/api/client'
import CardBox from '@/components/CardBox.vue'
import ChoiceField from '@/components/ChoiceField.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import TextField from '@/components/TextField.vue'
import { maintenanceDraft, maintenanceSpec } from '@/pages/jobs/maintenance'
import { useOpenJob } from '@/pages/jobs/open'
import OptimizeFields from '@/pages/jobs/OptimizeFields.vue'
import { usePreview } from '@/pages/jobs/preview'
import PreviewButton from '@/pages/jobs/PreviewButton.vue'
import PreviewCard from '@/pages/jobs/PreviewCard.vue'
import { canChange } from '@/session'
import { useAction } from '@/use/action'

const WHEN = {
  now: ['Now', 'It waits only for a free thread in the table’s group.'],
  schedule: ['On a schedule', 'A run is passed over while the one before it has not ended.'],
} as const

const { table } = defineProps<{ table: string }>()
const draft = ref(maintenanceDraft())
const spec = () => maintenanceSpec(table, draft.value)
const when = ref<keyof typeof WHEN>('now')
const every = ref('1d')
const start = ref('')

const action = useAction()
const preview = usePreview(spec, () => draft.value)
const openJob = useOpenJob()

const compact = () => api.post('/jobs', { body: { kind: 'maintenance', ...spec() } }).then(openJob)

function schedule() {
  const first = start.value ? new Date(start.value).toISOString() : undefined
  return api.post('/schedules', { body: { job: spec(), every: every.value, start: first } })
}
</script>

<template>
  <div class="columns">
    <CardBox title="Strategy">
      <form class="stack padded" @submit.prevent="action.run(when === 'now' ? compact : schedule)">
        <OptimizeFields v-model="draft" />
        <ChoiceField v-if="canChange" v-model="when" label="When" :choices="WHEN" />
        <div v-if="when === 'schedule'" class="fields">
          <TextField v-model="every" label="Every" hint="Such as 30min, 6h or 1d" required />
          <TextField
            v-model="start"
            label="First run"
            hint="In your time zone. If empty, one interval from now"
            type="datetime-local"
          />
        </div>
        <NoticeBox :message="action.error" />
        <div class="row">
          <PreviewButton :preview />
          <button v-if="canChange" class="primary" :disabled="action.busy">
            {{ when === 'now' ? 'Compact now' : 'Add schedule' }}
          </button>
        </div>
      </form>
    </CardBox>
    <PreviewCard :preview />
  </div>
</template>
