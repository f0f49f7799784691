import { computed } from 'vue'
import { useRoute, useRouter } from 'vue-router'

/** A filter that lives in the address, so that links and the back button keep it. */
export function useQuery<T extends string = string>(name: string) {
  const route = useRoute()
  const router = useRouter()
  return computed({
    get: () => (route.query[name]?.toString() ?? '') as T | '',
    set: (value) => router.replace({ query: { ...route.query, [name]: value || undefined } }),
  })
}
