<script setup lang="ts">
import { shallowRef, useTemplateRef } from 'vue'
import EmptyState from '@/components/EmptyState.vue'
import LoadingSign from '@/components/LoadingSign.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import PageHeader from '@/components/PageHeader.vue'
import { canChange } from '@/session'
import { useAction } from '@/use/action'
import { useHistory } from './history'
import { runSql, type Reply } from './run'
import SqlHistory from './SqlHistory.vue'
import SqlResult from './SqlResult.vue'

const { draft, history, remember } = useHistory()
const editor = useTemplateRef('editor')
const reply = shallowRef<Reply>()
const action = useAction()

function run() {
  const sql = draft.value.trim()
  if (!sql) return
  action.run(async () => {
    remember(sql)
    reply.value = undefined
    reply.value = await runSql(sql)
  })
}

function recall(sql: string) {
  draft.value = sql
  editor.value?.focus()
}
</script>

<template>
  <PageHeader
    title="SQL"
    :about="canChange ? undefined : 'This token runs only statements that read.'"
  />
  <div class="terminal">
    <form class="surface stack padded" @submit.prevent="run">
      <textarea
        ref="editor"
        v-model="draft"
        aria-label="Statements"
        placeholder="SELECT * FROM catalog.namespace.table LIMIT 10"
        rows="8"
        spellcheck="false"
        @keydown.ctrl.enter.prevent="run"
        @keydown.meta.enter.prevent="run"
      />
      <div class="row">
        <button class="primary" :disabled="action.busy || !draft.trim()">Run</button>
        <small class="muted">Ctrl+Enter runs all statements. Semicolons go between them.</small>
      </div>
    </form>
    <SqlHistory :history @pick="recall" />
  </div>
  <LoadingSign v-if="action.busy" />
  <NoticeBox v-else-if="action.error" :message="action.error" />
  <template v-else-if="reply">
    <SqlResult v-for="(result, at) in reply.results" :key="at" :number="at + 1" :result />
    <NoticeBox
      :title="`Statement ${reply.results.length + 1} failed, and no later one ran.`"
      :message="reply.error"
    />
  </template>
  <EmptyState v-else title="No results yet">
    Tables of all catalogs and formats can be joined.
  </EmptyState>
</template>

<style scoped>
.terminal {
  display: grid;
  grid-template-columns: minmax(0, 5fr) minmax(0, 2fr);
  gap: 16px;
}
textarea {
  flex: auto;
  font-size: 0.82rem;
  line-height: 1.55;
}
@media (max-width: 820px) {
  .terminal {
    grid-template-columns: minmax(0, 1fr);
  }
}
</style>
