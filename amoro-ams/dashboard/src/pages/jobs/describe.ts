import type { Schema } from '@/api/types'
import { count, duration, NONE } from '@/format'

type Job = Schema['Job']

export function describeMaintenance(spec: Schema['MaintenanceSpec']): string {
  const parts = [
    spec.action,
    spec.mode,
    spec.sort?.length && `sort by ${spec.sort.join(', ')}`,
    spec.zorder?.length && `Z-order by ${spec.zorder.join(', ')}`,
    spec.filter && `where ${spec.filter}`,
    spec.older_than && `older than ${spec.older_than}`,
  ]
  return parts.filter(Boolean).join(' · ')
}

export const describe = (spec: Schema['JobSpec']) =>
  spec.kind === 'maintenance' ? describeMaintenance(spec) : `load ${spec.from} from ${spec.source}`

export const hasEnded = (job: Job) => job.state === 'completed' || job.state === 'failed'

export function stateOf(job: Job): string {
  if (!job.killed || job.state === 'completed') return job.state
  return hasEnded(job) ? 'killed' : 'stopping'
}

export const timeTaken = (job: Job, now: number) =>
  job.started_ms && job.state !== 'pending'
    ? duration(Math.max((job.ended_ms ?? now) - job.started_ms, 0))
    : NONE

export function filesChanged({ files_removed, files_added }: Job['metrics']): string {
  const parts = [
    files_removed && `−${count(files_removed)}`,
    files_added && `+${count(files_added)}`,
  ]
  return parts.filter(Boolean).join(' ') || NONE
}
