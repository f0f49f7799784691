import { ref, watch } from 'vue'

const MAX_HISTORY = 50
const MAX_STORED_LENGTH = 20_000

/** The text being edited and the statements that ran, both kept until the tab closes. */
export function useHistory() {
  const stored = JSON.parse(sessionStorage.getItem('amoro.sql') ?? '{}')
  const draft = ref<string>(stored.draft ?? '')
  const history = ref<string[]>(stored.history ?? [])

  // The browser's storage is small.
  const fits = (sql: string) => sql.length <= MAX_STORED_LENGTH
  watch([draft, history], ([draft, history]) => {
    const kept = { draft: fits(draft) ? draft : '', history: history.filter(fits) }
    sessionStorage.setItem('amoro.sql', JSON.stringify(kept))
  })

  function remember(sql: string) {
    history.value = [sql, ...history.value.filter((old) => old !== sql)].slice(0, MAX_HISTORY)
  }

  return { draft, history, remember }
}
