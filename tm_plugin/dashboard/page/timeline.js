// The graph of turns and checkpoints, with its search box.
import { run } from './api.js'
import { blank, button, chip, h, icon, show } from './dom.js'
import { titleOf } from './history.js'
import { drawLanes, layOut } from './lanes.js'
import { List } from './list.js'
import { reportFailure } from './notices.js'
import { clock, dateAndTime, printable, shortSession, t } from './words.js'

const ROW_PX = 54
const CALL_PX = 30

export function outcomeChip({ outcome }) {
  const tone = { running: 'accent', failed: 'bad', aborted: 'warn' }[outcome]
  return tone && chip(t(`outcome.${outcome}`), tone)
}

/** Says that a turn's work is no longer in the files. */
export function stateChip(history, entry) {
  const mark = history.isUndone(entry) ? 'undone' : history.revertMark(entry)
  return mark && chip(t(mark))
}

export class Timeline {
  #history
  #rows = []
  // The tool calls of the open turns, by turn.
  #calls = new Map()
  #timeline
  #footer = h('.timeline-footer')

  /** `choose` gets the entry that was picked, and whether it is to be compared with the selected one. */
  constructor(history, choose) {
    this.#history = history
    this.search = h('input', { type: 'search', placeholder: t('search'), 'aria-label': t('search'), oninput: () => this.#list() })
    this.list = new List({
      label: t('history'),
      height: ({ entry }) => (entry.kind === 'call' ? CALL_PX : ROW_PX),
      draw: (row) => (row.entry.kind === 'call' ? this.#drawCall(row) : this.#drawEntry(row)),
      choose: ({ entry }, event) => choose(entry, event?.shiftKey),
      keys: {
        ArrowRight: ({ entry }) => this.#open(entry, true),
        Enter: ({ entry }) => this.#open(entry, !this.#calls.has(entry.turnId)),
        ArrowLeft: ({ entry }) => {
          choose(entry.of ?? entry)
          this.#open(entry.of ?? entry, false)
        },
      },
    })
    this.element = h('nav.timeline', null, h('.toolbar', null, this.search), this.list.element, this.#footer)
  }

  async update() {
    const { entries } = this.#history
    const open = entries.filter((entry) => this.#calls.has(entry.turnId))
    // An entry is made anew while its turn runs, and after a prune.
    await Promise.all(open.filter((turn) => this.#calls.get(turn.turnId).turn !== turn).map((turn) => this.#loadCalls(turn)))
    this.#rows = layOut(entries, (key) => this.#history.find(key))
    this.#list()
  }

  /** Shows one conversation, or with none given all of them. */
  filter(timeline) {
    this.#timeline = timeline
    this.#list()
  }

  find(key) {
    return this.#history.find(key) ?? this.list.items.find((row) => row.key === key)?.entry
  }

  async #loadCalls(turn) {
    const { calls } = await run('calls', { checkpoint: turn.id ?? turn.base })
    this.#calls.set(turn.turnId, { calls, turn })
  }

  async #open(turn, open) {
    if (!turn.calls) return
    if (open) await this.#loadCalls(turn).catch(reportFailure)
    else this.#calls.delete(turn.turnId)
    this.#list()
  }

  #list() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean)
    const matches = ({ entry }) => {
      if (this.#timeline && entry.timeline !== this.#timeline && entry.kind !== 'live') return false
      const text = `${titleOf(entry)} ${entry.id ?? ''} ${entry.branch} ${entry.session ?? ''}`.toLowerCase()
      return words.every((word) => text.includes(word))
    }
    // Lines mean nothing once rows are missing between them.
    const alone = (row) => ({ ...row, lane: 0, above: [], below: [] })
    const rows = words.length || this.#timeline ? this.#rows.filter(matches).map(alone) : this.#rows
    this.list.set(rows.flatMap((row) => [row, ...this.#callRows(row)]))
    const untouched = !words.length && !this.#history.sessions.length
    show(this.#footer, !rows.length && blank(t('no-matches')), untouched && blank(t('no-turns'), t('no-turns.hint')))
  }

  #callRows(row) {
    const turn = row.entry
    const calls = this.#calls.get(turn.turnId)?.calls ?? []
    return calls.toReversed().map((call) => {
      const key = `call:${turn.turnId}:${call.call}`
      const entry = { ...call, key, kind: 'call', of: turn, workspace: turn.workspace, base: call.old, id: call.new ?? undefined }
      return { ...row, key, entry, above: row.below }
    })
  }

  #drawEntry(row) {
    const { entry } = row
    const history = this.#history
    const open = this.#calls.has(entry.turnId)
    const toggle = (event) => {
      event.stopPropagation()
      this.list.element.focus()
      this.#open(entry, !open)
    }
    const facts = [
      entry.turn && t('turn', entry.turn),
      entry.turn && history.sessions.filter(({ workspace }) => workspace === entry.workspace).length > 1 && shortSession(entry.timeline),
      entry.kind === 'live' && (entry.workspace === 'main' ? printable(entry.path) : t('forked-from', entry.base)),
      entry.restore?.id,
      entry.changed && t('files', entry.changed),
    ].filter(Boolean)
    return h('.row.entry', { class: [row.behind && 'behind', !entry.turn && entry.kind !== 'live' && !entry.label && 'minor'], 'data-key': entry.key },
      drawLanes(row, ROW_PX),
      h('.entry-text', null,
        h('.entry-line', null,
          entry.label && icon('flag'),
          h('span.title.clip', null, titleOf(entry).slice(0, 200)),
          entry.time && h('time', { title: dateAndTime(entry.time) }, clock(entry.time))),
        h('.entry-line.facts', null,
          entry.id && h('code', null, entry.id),
          h('span.clip', null, facts.join(' · ')),
          outcomeChip(entry),
          stateChip(history, entry),
          entry.kind !== 'live' && entry.branch !== 'main' && h('span.chip.branch.clip', { class: `lane-${row.colour}` }, entry.branch),
          entry.gap && chip(t('gap'), 'warn'),
          entry.incomplete > 0 && chip(t('incomplete'), 'warn'),
          entry.calls > 0 && button(t('calls', entry.calls), toggle, { icon: 'chevron', class: 'opener', 'aria-expanded': open, tabindex: -1 }))))
  }

  #drawCall(row) {
    const { entry } = row
    return h('.row.call', { 'data-key': entry.key },
      drawLanes(row, CALL_PX, false),
      chip(entry.tool, entry.outcome === 'failed' && 'bad'),
      h('code.clip', null, entry.summary.slice(0, 200)),
      entry.outcome === 'running' ? outcomeChip(entry) : entry.changed > 0 && h('span.count', null, t('files', entry.changed)))
  }
}
