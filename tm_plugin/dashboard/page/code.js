// Showing a diff or a file, with line numbers and colours.
import { blank, button, h } from './dom.js'
import { syntaxOf } from './syntax.js'
import { printable, t } from './words.js'

const LINES_AT_ONCE = 600
const LONGEST_LINE = 2000
const KINDS = { '+': 'added', '-': 'removed', ' ': 'same' }

const tidy = (line) => printable(line.replace(/\r$/, '').slice(0, LONGEST_LINE)) + (line.length > LONGEST_LINE ? '…' : '')

/** Where lines end in different ways, a line that only changed its ending would look the same as before. */
function markEndings(lines) {
  const changed = lines.filter(({ kind }) => kind === 'added' || kind === 'removed')
  if (changed.every(({ cr }) => cr)) return
  for (const line of changed) if (line.cr) line.text += '␍'
}

function parse(diff) {
  const [lines, notes] = [[], []]
  let old, now
  for (const line of diff.split('\n').slice(1, -1)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line)
    const kind = KINDS[line[0]]
    if (hunk) [old, now] = [Number(hunk[1]), Number(hunk[2])]
    if (old === undefined) notes.push(line)
    else if (!kind) lines.push({ kind: hunk ? 'hunk' : 'remark', numbers: ['', ''], text: tidy(line) })
    else lines.push({ kind, numbers: [kind === 'added' ? '' : old++, kind === 'removed' ? '' : now++], text: tidy(line.slice(1)), cr: line.endsWith('\r') })
  }
  return { lines, notes }
}

/** Where as many lines were added as removed, marks the stretch in which each pair differs. */
function markEdits(lines) {
  const shape = lines.map(({ kind }) => ({ removed: '-', added: '+' })[kind] ?? ' ').join('')
  for (const { index, 1: removed, 2: added } of shape.matchAll(/(?<!-)(-+)(\++)/g)) {
    if (removed.length !== added.length) continue
    for (let at = index; at < index + removed.length; at++) {
      const pair = [lines[at], lines[at + removed.length]]
      const [a, b] = pair.map(({ text }) => text.match(/\w+|./gsu) ?? [])
      const shared = Math.min(a.length, b.length)
      let [head, tail] = [0, 0]
      while (head < shared && a[head] === b[head]) head++
      while (head + tail < shared && a.at(-1 - tail) === b.at(-1 - tail)) tail++
      const [before, after] = [a.slice(0, head).join(''), a.slice(a.length - tail).join('')]
      if ((before + after).trim()) for (const line of pair) line.edit = [before.length, line.text.length - after.length]
    }
  }
}

function paint({ text, edit = [0, 0] }, tokens) {
  const cuts = [...new Set([0, text.length, ...edit, ...tokens.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b)
  return cuts.slice(1).map((end, index) => {
    const start = cuts[index]
    const kind = tokens.find((token) => token[0] <= start && end <= token[1])?.[2]
    const classes = [kind && `syntax-${kind}`, edit[0] <= start && end <= edit[1] && 'edit'].filter(Boolean)
    return classes.length ? h('span', { class: classes }, text.slice(start, end)) : text.slice(start, end)
  })
}

function draw(path, lines) {
  const tokensOf = syntaxOf(path)
  const drawLine = (line) =>
    h('.code-line', { class: line.kind },
      line.gutter,
      line.numbers.map((number) => h('span.number', null, number)),
      h('span.text', null, ['hunk', 'remark'].includes(line.kind) ? line.text : paint(line, tokensOf(line.text))),
      line.action)
  const element = h('.code')
  const more = (start) => {
    element.append(...lines.slice(start, start + LINES_AT_ONCE).map(drawLine))
    const left = lines.length - start - LINES_AT_ONCE
    if (left <= 0) return
    const next = () => {
      observer.disconnect()
      rest.remove()
      more(start + LINES_AT_ONCE)
    }
    const rest = element.appendChild(button(t('more-lines', left), next, { class: 'more' }))
    const observer = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && next())
    observer.observe(rest)
  }
  more(0)
  return element
}

/** The diff's `element`, and how many lines it `added` and `removed`. `whyEmpty` is the phrase for a diff with no lines. */
export function drawDiff(path, diff, whyEmpty, actionOf) {
  const { lines, notes } = parse(diff)
  const hunks = diff.split(/^(?=@@ )/m).slice(1)
  lines.filter(({ kind }) => kind === 'hunk').forEach((line, index) => (line.action = actionOf?.(hunks[index])))
  markEndings(lines)
  markEdits(lines)
  const count = (wanted) => lines.filter(({ kind }) => kind === wanted).length
  const modes = notes.flatMap((note) => /^(?:old|new) mode \d*(\d{3})$/.exec(note)?.[1] ?? [])
  const why = { 'Binary files differ': 'binary', 'Large files differ': 'too-large' }[notes.at(-1)]
  const element = h('div', null,
    modes.length > 0 && h('.note', null, t('mode-changed', ...modes)),
    lines.length ? draw(path, lines) : (why || !modes.length) && blank(t(why ?? whyEmpty)))
  return { element, added: count('added'), removed: count('removed') }
}

/** `gutters` has an element to go before each line. */
export function drawFile(path, text, gutters) {
  const lines = text.replace(/\n$/, '').split('\n')
  return draw(path, lines.map((line, index) => ({ kind: 'plain', numbers: [index + 1], gutter: gutters?.[index], text: tidy(line) })))
}
