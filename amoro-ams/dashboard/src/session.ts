import { computed, reactive } from 'vue'
import type { Schema } from './api/types'

const TOKEN = 'amoro.token'

export const session = reactive({
  token: sessionStorage.getItem(TOKEN) ?? '',
  /** The service answered 401. */
  refused: false,
  status: undefined as Schema['Status'] | undefined,
})

export const canChange = computed(() => session.status?.role === 'admin')

/** An empty token signs out. */
export function signIn(token: string) {
  if (token) sessionStorage.setItem(TOKEN, token)
  else sessionStorage.clear()
  Object.assign(session, { token, refused: false, status: undefined })
}
