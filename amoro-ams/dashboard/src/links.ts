/** The router encodes a named route's parameters, so any table name is safe here. */
export const toTable = (table: string, tab = '', query: Record<string, string> = {}) => ({
  name: 'table',
  params: { table, tab },
  query,
})

export const toJob = (id: number) => `/jobs/${id}`
