import type { Schema } from '@/api/types'

export const scoreTone = (score: number) => (score >= 90 ? 'good' : score >= 70 ? 'warn' : 'bad')

export const stateOf = (table: Schema['TableSummary']) =>
  table.error && table.activity === 'idle' ? 'failing' : table.activity
