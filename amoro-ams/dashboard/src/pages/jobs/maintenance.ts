import type { Schema } from '@/api/types'
import { list, properties, text } from './typed'

type Spec = Schema['MaintenanceSpec']
type Option = 'optimize' | 'older_than' | 'retain_last' | 'column' | 'options'

const OPTIONS: Record<string, Option[]> = {
  optimize: ['optimize'],
  'expire-snapshots': ['older_than', 'retain_last'],
  'remove-orphans': ['older_than'],
  'expire-data': ['older_than', 'column'],
  'remove-dangling-deletes': [],
  'rewrite-manifests': [],
  'create-tags': [],
}

/** The service refuses an option that the action would ignore. */
export const takes = (action: string, option: Option) =>
  (OPTIONS[action] ?? ['options']).includes(option)

export const maintenanceDraft = () => ({
  action: 'optimize',
  mode: 'auto' as Schema['OptimizeMode'] | 'auto',
  layout: 'bin-pack' as 'bin-pack' | 'sort' | 'zorder',
  columns: '',
  filter: '',
  verify: false,
  olderThan: '',
  retainLast: '',
  column: '',
  options: '',
})

export type MaintenanceDraft = ReturnType<typeof maintenanceDraft>

export function maintenanceSpec(table: string, draft: MaintenanceDraft): Spec {
  const { action, mode, layout } = draft
  const spec: Spec = { table, action }
  if (takes(action, 'optimize')) {
    if (mode !== 'auto') spec.mode = mode
    if (layout !== 'bin-pack') spec[layout] = list(draft.columns)
    spec.filter = text(draft.filter)
    spec.verify = draft.verify
  }
  if (takes(action, 'older_than')) spec.older_than = text(draft.olderThan)
  if (takes(action, 'retain_last') && draft.retainLast) spec.retain_last = Number(draft.retainLast)
  if (takes(action, 'column')) spec.column = text(draft.column)
  if (takes(action, 'options')) spec.options = properties(draft.options)
  return spec
}
