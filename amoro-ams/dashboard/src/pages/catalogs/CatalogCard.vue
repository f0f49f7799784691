<script setup lang="ts">
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import CardBox from '@/components/CardBox.vue'
import CopyText from '@/components/CopyText.vue'
import FactList from '@/components/FactList.vue'
import MoreFacts from '@/components/MoreFacts.vue'
import NoticeBox from '@/components/NoticeBox.vue'
import TimeAgo from '@/components/TimeAgo.vue'
import { plural } from '@/format'
import { canChange } from '@/session'
import { useAction } from '@/use/action'

const { catalog } = defineProps<{ catalog: Schema['CatalogInfo'] }>()
const endpoint = new URL(`catalogs/${encodeURIComponent(catalog.name)}`, location.href).href
const action = useAction()
const refresh = () =>
  action.run(() => api.post('/catalogs/{catalog}/refresh', { catalog: catalog.name }))
</script>

<template>
  <CardBox :title="catalog.name" :about="`${catalog.formats.join(', ')} · ${catalog.type}`">
    <template #tools>
      <RouterLink :to="{ path: '/', query: { catalog: catalog.name } }">
        {{ plural(catalog.tables, 'table') }}
      </RouterLink>
      <button v-if="canChange" class="small" :disabled="action.busy" @click="refresh">
        Refresh
      </button>
    </template>
    <div class="stack padded">
      <NoticeBox :message="action.error ?? catalog.error" />
      <FactList :facts="catalog.options">
        <template v-if="catalog.has_endpoint">
          <dt>Endpoint</dt>
          <dd><CopyText :text="endpoint" /></dd>
        </template>
        <dt>Last listed</dt>
        <dd><TimeAgo :ms="catalog.listed_ms" /></dd>
      </FactList>
      <MoreFacts label="Table defaults" :facts="catalog.table_defaults" />
    </div>
  </CardBox>
</template>
