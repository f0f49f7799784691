import { reactive } from 'vue'

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : `${error}`)

/** Something that the user asks for: one at a time, and with its failure kept for showing. */
export function useAction() {
  const action = reactive({ busy: false, error: undefined as string | undefined, run })

  async function run(work: () => Promise<unknown>) {
    if (action.busy) return
    Object.assign(action, { busy: true, error: undefined })
    try {
      await work()
    } catch (error) {
      action.error = messageOf(error)
    } finally {
      action.busy = false
    }
  }

  return action
}
