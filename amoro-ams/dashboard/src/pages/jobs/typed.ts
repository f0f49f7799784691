/** From what is typed in a form to what the API takes. Nothing typed is `undefined`. */

export const text = (typed: string) => typed.trim() || undefined

/** A comma inside brackets or quotes, as in `bucket(16, id)`, parts nothing. */
export const list = (typed: string) =>
  typed
    .match(/(\([^)]*\)|"[^"]*"|[^,])+/g)
    ?.map((item) => item.trim())
    .filter(Boolean)

/** From lines of `key=value`. */
export function properties(typed: string): Record<string, string> {
  const lines = typed.split('\n').filter(text)
  return Object.fromEntries(
    lines.map((line) => {
      const at = line.indexOf('=')
      if (at < 1) throw new Error(`“${line}” is not a line like key=value.`)
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()]
    }),
  )
}
