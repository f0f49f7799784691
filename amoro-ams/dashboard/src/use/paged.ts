import { reactive, watch } from 'vue'
import type { Page, Paging } from '@/api/types'
import { useResource, type Resource } from './resource'

export interface Paged<P> {
  page: Resource<P>
  paging: Paging
  goTo: (offset: number) => void
}

interface Options {
  /** A change of this goes back to the first page. */
  filter?: () => unknown
  limit?: number
  pause?: () => number
}

export function usePaged<P extends Page<unknown>>(
  load: (paging: Paging) => Promise<P>,
  { filter = () => null, limit = 50, pause }: Options = {},
): Paged<P> {
  const paging = reactive({ offset: 0, limit })
  const goTo = (offset: number) => void (paging.offset = offset)
  watch(
    () => JSON.stringify(filter()),
    () => goTo(0),
    { flush: 'sync' },
  )
  const page = useResource(() => load({ ...paging }), pause)
  // The list can shrink under a later page.
  watch(
    () => page.data,
    (data) => data?.items.length || goTo(0),
  )
  return { page, paging, goTo }
}
