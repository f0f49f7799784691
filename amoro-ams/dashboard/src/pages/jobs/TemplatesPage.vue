<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import DialogButton from '@/components/DialogButton.vue'
import LoadedTable from '@/components/LoadedTable.vue'
import PageHeader from '@/components/PageHeader.vue'
import { canChange } from '@/session'
import { useResource } from '@/use/resource'
import { describe } from './describe'
import ImportTemplate from './ImportTemplate.vue'
import RetargetButton from './RetargetButton.vue'

const templates = useResource(() => api.get('/templates'))
const run = (name: string, body: Schema['Retarget']) =>
  api.post('/templates/{name}/run', { name, body })
const remove = (name: string) => api.delete('/templates/{name}', { name })

function download(template: Schema['Template']) {
  const href = `data:application/json,${encodeURIComponent(JSON.stringify(template, null, 2))}`
  Object.assign(document.createElement('a'), { href, download: `${template.name}.json` }).click()
}
</script>

<template>
  <PageHeader
    title="Templates"
    about="Jobs that are kept by name, to run again or to take to another service"
  >
    <template v-if="canChange">
      <ImportTemplate />
      <RouterLink class="button primary" to="/jobs/new">New job</RouterLink>
    </template>
  </PageHeader>
  <div class="surface">
    <LoadedTable
      v-slot="{ row }"
      :of="templates"
      :headings="['Name', 'Table', 'Work', 'Actions']"
      :row-key="({ name }) => name"
      empty="No templates yet"
      hint="Save one from a job or from the form for a new job, or import a file."
    >
      <td>
        <strong>{{ row.name }}</strong>
      </td>
      <td class="long">{{ row.job.table }}</td>
      <td class="long">{{ describe(row.job) }}</td>
      <td class="actions">
        <RetargetButton
          v-if="canChange"
          label="Run"
          :title="`Run ${row.name}`"
          :spec="row.job"
          :submit="(body) => run(row.name, body)"
        />
        <button @click="download(row)">Export</button>
        <DialogButton
          v-if="canChange"
          label="Remove"
          :title="`Remove the template ${row.name}?`"
          :submit="() => remove(row.name)"
          danger
        >
          <p>Jobs that were made from it stay.</p>
        </DialogButton>
      </td>
    </LoadedTable>
  </div>
</template>
