/** Places sources and tables in columns, so that rows flow from left to right. */

import type { Schema } from '@/api/types'

export const BOX = { width: 200, height: 52 }
const GAP = { x: 60, y: 16 }

export interface Box {
  name: string
  /** Of what is outside the lake: its source's name and type. */
  source?: string
  inputs: Box[]
  x: number
  y: number
}

/** Each box goes right of all its inputs. An input that closes a cycle does not count. */
function intoColumns(boxes: Box[]): Box[][] {
  const depths = new Map<Box, number>()
  function place(box: Box): number {
    const known = depths.get(box)
    if (known !== undefined) return known
    depths.set(box, -1)
    const depth = Math.max(-1, ...box.inputs.map(place)) + 1
    depths.set(box, depth)
    return depth
  }
  boxes.forEach(place)
  const columns: Box[][] = []
  for (const box of boxes) {
    // What has no inputs goes right before its first reader, for short lines.
    const readers = box.inputs.length ? [] : boxes.filter(({ inputs }) => inputs.includes(box))
    const depth = readers.length ? Math.min(...readers.map(place)) - 1 : place(box)
    columns[depth] ??= []
    columns[depth].push(box)
  }
  return columns
}

function curve(from: Box, to: Box): string {
  const [x1, y1] = [from.x + BOX.width, from.y + BOX.height / 2]
  const [x2, y2] = [to.x - 2, to.y + BOX.height / 2]
  const bend = (x: number, y: number, endY: number, width: number) =>
    `C${x + width / 2} ${y} ${x + width / 2} ${endY} ${x + width} ${endY}`
  if (to.x - x1 === GAP.x) return `M${x1} ${y1}${bend(x1, y1, y2, x2 - x1)}`
  // Past other columns, it runs between two rows of boxes.
  const lane = y2 > y1 ? to.y - GAP.y / 2 : to.y + BOX.height + GAP.y / 2
  const turn = GAP.x / 2
  if (to.x > x1)
    return `M${x1} ${y1}${bend(x1, y1, lane, GAP.x)}H${x2 - turn}${bend(x2 - turn, lane, y2, turn)}`
  return `M${x1} ${y1}h${GAP.y}V${lane}H${x2 - GAP.y}V${y2}H${x2}`
}

export function layOut(links: Schema['Lineage'][]) {
  const byId = new Map<string, Box>()
  function boxOf(name: string, source?: string): Box {
    const id = JSON.stringify([name, source])
    const box = byId.get(id) ?? { name, source, inputs: [], x: 0, y: 0 }
    byId.set(id, box)
    return box
  }
  for (const { from, source, source_type, table } of links) {
    const outside = source_type === 'table' ? undefined : `${source} · ${source_type}`
    boxOf(table).inputs.push(boxOf(from, outside))
  }

  const boxes = [...byId.values()]
  // Level with its first input where there is room, which keeps chains straight.
  const wanted = (box: Box) => box.inputs[0]?.y ?? 0
  intoColumns(boxes).forEach((column, depth) => {
    let free = 0
    column.sort(
      (a, b) => Number(!a.inputs.length) - Number(!b.inputs.length) || wanted(a) - wanted(b),
    )
    for (const box of column) {
      box.x = depth * (BOX.width + GAP.x)
      box.y = Math.max(free, wanted(box))
      free = box.y + BOX.height + GAP.y
    }
  })
  return {
    boxes,
    curves: boxes.flatMap((box) => box.inputs.map((input) => curve(input, box))),
    width: Math.max(...boxes.map(({ x }) => x)) + BOX.width,
    height: Math.max(...boxes.map(({ y }) => y)) + BOX.height,
  }
}
