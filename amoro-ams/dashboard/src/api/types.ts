import type { components } from './schema'

export type Schema = components['schemas']

export interface Page<T> {
  total: number
  items: T[]
}

export interface Paging {
  offset: number
  limit: number
}
