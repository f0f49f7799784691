/** Calls whose paths, parameters, bodies and replies are checked against openapi.json. */

import { ref } from 'vue'
import { session } from '@/session'
import type { paths } from './schema'
import type { Schema } from './types'

type Method = 'get' | 'post' | 'put' | 'delete'
type Routes = { [P in keyof paths as P extends `/api/v1${infer Rest}` ? Rest : never]: paths[P] }
type Path<M extends Method> = {
  [P in keyof Routes]: Routes[P][M] extends object ? P : never
}[keyof Routes]
type Json<T> = { content: { 'application/json': T } }
type Reply<O> = O extends { responses: { 200: Json<infer T> } } ? T : undefined
type OptionalBody<O> = O extends { requestBody?: Json<infer B> } ? { body?: B } : unknown
type Given<O> = (O extends { parameters: { path: infer P } } ? P : unknown) &
  (O extends { parameters: { query?: infer Q } } ? { query?: Q } : unknown) &
  (O extends { requestBody: Json<infer B> } ? { body: B } : OptionalBody<O>)
type Arguments<O> = object extends Given<O> ? [Given<O>?] : [Given<O>]
type Parts = { query?: object; body?: unknown } & Record<string, unknown>

/** It rises with each change, after which all that is on the screen loads again. */
export const changes = ref(0)

function url(path: string, parts: Parts): string {
  const filled = path.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(String(parts[name])))
  const given = Object.entries(parts.query ?? {}).filter(([, value]) => (value ?? '') !== '')
  return `api/v1${filled}${given.length ? `?${new URLSearchParams(given)}` : ''}`
}

/** The reply's text. A failure is thrown with the service's own message. */
export async function send(method: Method, path: keyof Routes, parts: Parts = {}) {
  const { token } = session
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {})
  if (parts.body !== undefined) headers.set('Content-Type', 'application/json')
  const request = { method, headers, body: JSON.stringify(parts.body) }
  const response = await fetch(url(path, parts), request).catch(() => {
    throw new Error('The service does not answer. Check that it is running.')
  })
  if (response.ok) return response.text()
  if (response.status === 401 && token === session.token) session.refused = true
  const problem: Schema['Problem'] | undefined = await response.json().catch(() => undefined)
  throw new Error(problem?.message ?? `The service answered with status ${response.status}.`)
}

function caller<M extends Method>(method: M) {
  return async <P extends Path<M>>(path: P, ...[parts]: Arguments<Routes[P][M]>) => {
    const text = await send(method, path, parts as Parts | undefined)
    if (method !== 'get' && path !== '/preview') changes.value++
    return (text ? JSON.parse(text) : undefined) as Reply<Routes[P][M]>
  }
}

export const api = {
  get: caller('get'),
  post: caller('post'),
  put: caller('put'),
  delete: caller('delete'),
}
