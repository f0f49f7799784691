/** Numbers, sizes and times for people. */

const WHOLE = new Intl.NumberFormat('en')
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB']
const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const

export const NONE = '–'

export const count = (value: number) => (value < 1e6 ? WHOLE : COMPACT).format(value)

export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`

export function bytes(value: number): string {
  const power = Math.floor(Math.log2(Math.max(value, 1)) / 10)
  const scaled = value / 1024 ** power
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${SIZE_UNITS[power]}`
}

export function duration(ms: number): string {
  const [unit, length] = TIME_UNITS.find(([, length]) => ms >= length) ?? ['ms', 1]
  return `${count(Number((ms / length).toFixed(1)))} ${unit}`
}

export function relative(ms: number, now: number): string {
  const distance = Math.abs(now - ms)
  if (distance < 5000) return 'just now'
  const [unit, length] = TIME_UNITS.find(([, length]) => distance >= length) ?? ['s', 1000]
  const amount = `${count(Math.round(distance / length))} ${unit}`
  return ms < now ? `${amount} ago` : `in ${amount}`
}

/** `files_added` and `nothing-to-do` as words. */
export const words = (name: string) => name.replace(/[-_]/g, ' ')

export const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1)

export const partitionName = (partition: string) => partition || '(unpartitioned)'

/** Counts under the service's own names, such as `bytes_read`, with a label and a unit for each. */
export const metrics = (counts: Record<string, number>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(counts).map(([name, value]) => [
      capitalized(words(name)),
      /bytes|size/i.test(name) ? bytes(value) : count(value),
    ]),
  )
