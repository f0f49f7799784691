/** Cells stay as the JSON text that came, since parsing would round long integers and decimals. */

import { send } from '@/api/client'
import type { Schema } from '@/api/types'

export type Result = Omit<Schema['SqlResult'], 'rows'> & { rows: string[][] }

export interface Reply {
  results: Result[]
  error?: string
}

const STRING_OR_MARK = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]/g

/** The text of each key and value directly inside an object, or of each item of an array. */
function members(json: string): { key: string; value: string }[] {
  const found = []
  let [depth, start, key] = [0, 0, '']
  for (const { 0: token, index } of json.matchAll(STRING_OR_MARK)) {
    if (depth === 1 && ':,]}'.includes(token)) {
      const text = json.slice(start, index).trim()
      if (token === ':') key = text
      else if (text) found.push({ key, value: text })
      start = index + 1
    }
    if ('[{'.includes(token) && ++depth === 1) start = index + 1
    if (']}'.includes(token)) depth--
  }
  return found
}

const values = (json = '') => members(json).map(({ value }) => value)

const itemsOf = (json: string, field: string) =>
  values(members(json).find(({ key }) => key === `"${field}"`)?.value)

export async function runSql(sql: string): Promise<Reply> {
  const text = await send('post', '/sql', { body: { sql } satisfies Schema['SqlRequest'] })
  const reply: Schema['SqlReply'] = JSON.parse(text)
  const rows = itemsOf(text, 'results').map((result) => itemsOf(result, 'rows').map(values))
  return {
    results: reply.results.map((result, at) => ({ ...result, rows: rows[at] ?? [] })),
    error: reply.error?.message,
  }
}
