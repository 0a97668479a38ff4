// Laying the graph out in lanes, and drawing one row's share of it.
import { svg } from './dom.js'

const LANE_PX = 14
const LEFT_PX = 18
const MOST_LANES = 7
const COLOURS = 6

/**
 * Gives each entry, newest first, its `lane` and the lines around it: `above` and `below` hold, by lane, the line
 * that enters and leaves the row.
 * A line has the key that it leads to, and a colour. `side` is the lane of an adopted fork.
 */
export function layOut(entries, find) {
  const colours = new Map([['main', 0]])
  const colourOf = (branch) => colours.get(branch) ?? colours.set(branch, 1 + ((colours.size - 1) % (COLOURS - 1))).get(branch)
  let lines = []
  return entries.map((entry) => {
    const above = lines
    const arriving = above.findIndex((line) => line?.to === entry.key)
    const lane = arriving >= 0 ? arriving : [...above, undefined].indexOf(undefined)
    // What no workspace's present descends from has been left behind.
    const behind = entry.kind !== 'live' && !above.some((line) => line?.to === entry.key && !line.behind)
    const own = { to: entry.parent, behind, colour: behind ? 'behind' : colourOf(entry.branch) }
    lines = above.map((line) => (line?.to === entry.key ? undefined : line))
    // A run of undos would take a lane each, and the title of each says where it went.
    const superseded = behind && arriving < 0 && entry.target
    lines[lane] = superseded ? undefined : find(entry.parent) && own
    const adopted = find(entry.merged)
    const side = adopted && [...lines, undefined].findIndex((line, index) => !line && index !== lane)
    if (adopted) lines[side] = { to: adopted.key, behind, colour: behind ? 'behind' : colourOf(adopted.branch) }
    while (lines.length && !lines.at(-1)) lines.pop()
    return { key: entry.key, entry, lane, side, above, below: lines, behind, colour: own.colour }
  })
}

const x = (lane) => LEFT_PX + Math.min(lane, MOST_LANES) * LANE_PX

export function drawLanes({ key, entry, lane, side, above, below, colour }, height, hasDot = true) {
  const middle = height / 2
  const stroke = (line, d) => svg('path', { class: `line lane-${line.colour}`, d })
  const entering = above.map((line, index) => {
    if (line?.to !== key) return line && stroke(line, `M${x(index)} 0V${height}`)
    return stroke(line, `M${x(index)} 0Q${x(index)} ${middle} ${x(lane)} ${middle}`)
  })
  const leaving = hasDot && below[lane] && stroke(below[lane], `M${x(lane)} ${middle}V${height}`)
  const joining = hasDot && below[side] && stroke(below[side], `M${x(lane)} ${middle}Q${x(side)} ${middle} ${x(side)} ${height}`)
  const shape = entry.turn ? 'turn' : entry.kind === 'live' ? 'live' : 'point'
  const dot = { class: ['dot', `lane-${colour}`, shape, entry.outcome], cx: x(lane), cy: middle, r: shape === 'point' ? 3.5 : 5 }
  const width = x(Math.max(above.length - 1, below.length - 1, lane)) + LANE_PX
  return svg('svg', { class: 'lanes', width, height, 'aria-hidden': true }, entering.reverse(), leaving, joining, hasDot && svg('circle', dot))
}
