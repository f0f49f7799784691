import type { Schema } from '@/api/types'
import { list, properties, text } from './typed'

export const ingestionDraft = () => ({
  /** Its type is `table` for a catalog. */
  source: { name: '', type: '' },
  from: '',
  fileFormat: '' as Schema['FileFormat'] | '',
  cursor: '',
  skipBadMessages: false,
  key: '',
  ordering: '',
  dedupe: false,
  continuous: false,
  interval: '',
  format: '',
  partitioning: '',
  properties: '',
})

export type IngestionDraft = ReturnType<typeof ingestionDraft>

export const isTopic = (type: string) => type === 'kafka' || type === 'pulsar'

export function ingestionSpec(table: string, draft: IngestionDraft): Schema['IngestionSpec'] {
  const { name, type } = draft.source
  return {
    table,
    source: name,
    from: draft.from.trim(),
    file_format: (type === 'files' && draft.fileFormat) || undefined,
    cursor: type === 'postgres' ? text(draft.cursor) : undefined,
    skip_bad_messages: isTopic(type) && draft.skipBadMessages,
    key: list(draft.key),
    ordering: text(draft.ordering),
    dedupe: draft.dedupe,
    continuous: draft.continuous,
    interval: draft.continuous ? text(draft.interval) : undefined,
    format: text(draft.format),
    partitioning: list(draft.partitioning),
    properties: properties(draft.properties),
  }
}
