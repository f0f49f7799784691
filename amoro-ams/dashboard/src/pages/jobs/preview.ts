import { reactive, watch } from 'vue'
import { api } from '@/api/client'
import type { Schema } from '@/api/types'
import { useAction } from '@/use/action'

/** A dry run of `spec`. Its report goes once `form` changes, since it then tells of other work. */
export function usePreview(spec: () => Schema['MaintenanceSpec'], form: () => unknown) {
  const action = useAction()
  const preview = reactive({ report: undefined as Schema['Report'] | undefined, action, run })
  const typed = () => JSON.stringify(form())
  watch(typed, () => (preview.report = action.error = undefined))

  function run() {
    const asked = typed()
    preview.report = undefined
    return action.run(async () => {
      const report = await api.post('/preview', { body: spec() })
      if (asked === typed()) preview.report = report
    })
  }

  return preview
}

export type Preview = ReturnType<typeof usePreview>
