import { useRouter } from 'vue-router'
import type { Schema } from '@/api/types'
import { toJob } from '@/links'

/** Goes to the page of a job that was just submitted. */
export function useOpenJob() {
  const router = useRouter()
  return (job: Schema['Job']) => router.push(toJob(job.id))
}
