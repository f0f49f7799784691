import { onScopeDispose, shallowReactive, watch, watchEffect } from 'vue'
import { changes } from '@/api/client'
import { messageOf } from './action'

export interface Resource<T> {
  /** The last answer. It stays while the next one loads, and if that fails. */
  data?: T
  error?: string
  reload: () => Promise<void>
}

/** For what the service reads from storage each time. */
export const SLOWLY = () => 20_000

/** Loads now, when what `load` reads changes, and after each `pause` while the tab is visible. */
export function useResource<T>(
  load: () => Promise<T>,
  pause: (data?: T) => number = () => 4000,
): Resource<T> {
  const resource = shallowReactive<Resource<T>>({ reload })
  let latest = 0
  let timer: number | undefined

  async function reload() {
    const mine = ++latest
    clearTimeout(timer)
    const outcome = await load().then(
      (data) => ({ data, error: undefined }),
      (error) => ({ error: messageOf(error) }),
    )
    if (mine !== latest) return
    Object.assign(resource, outcome)
    wait()
  }

  function wait() {
    timer = setTimeout(() => (document.hidden ? wait() : reload()), pause(resource.data))
  }

  watchEffect(() => void reload())
  watch(changes, reload)
  onScopeDispose(() => {
    latest++
    clearTimeout(timer)
  })
  return resource
}
