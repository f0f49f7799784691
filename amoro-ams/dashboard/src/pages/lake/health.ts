import type { Schema } from '@/api/types'

export const scoreTone = (score: number) => (score >= 85 ? 'good' : score >= 65 ? 'warn' : 'bad')

export const stateOf = (table: Schema['TableSummary']) =>
  table.error && table.activity === 'idle' ? 'failing' : table.activity
