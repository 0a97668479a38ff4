// Everything about the selected entry: what it is, what can be done with it, and its changes, files and reflection.
import { latestOnly, run } from './api.js'
import { FileBrowser } from './browser.js'
import { Changes } from './changes.js'
import { blank, button, chip, h, show, tabs } from './dom.js'
import { titleOf } from './history.js'
import { failure, notice } from './notices.js'
import { drawReflection } from './reflection.js'
import { hunkButtons } from './review.js'
import { outcomeChip, stateChip } from './timeline.js'
import { dateAndTime, duration, printable, shortSession, t } from './words.js'

const LONG_TITLE = 120
// Live files are newer than any checkpoint.
const LIVE_ORDER = 1e15

/** The checkpoint that "here" means: for a tool call, the one before it. */
export const checkpointOf = (entry) => (entry.kind === 'call' ? entry.before : entry.id)

/** Whether the checkpoints that would show an entry's own changes are gone. */
const isUnknown = (entry) => Boolean(entry.turn || entry.of || entry.parent) && !entry.base

/** Whether an author is a turn or a tool call other than this entry, which ran between the same two checkpoints. */
function isNeighbour(entry, { session, turn, call }) {
  const own = entry.of ?? entry
  if (!session || !own.turn) return false
  return session !== own.session || turn !== own.turn || Boolean(entry.of && call && call !== entry.call)
}

export class Inspector {
  #history
  #actions
  #entry
  #tab = 'changes'
  // The two sides that are compared. With no `new`, it is the live files.
  #sides = {}
  #loaded = {}
  // The checkpoint on the left side, from which ticked files can be restored. Live files are no checkpoint.
  #source
  #showsLive = false
  #latest = latestOnly()
  #head = h('header.inspector-head')
  #tabs = h('div')
  #body = h('.fill')
  #inputs = { old: this.#sideInput('old', t('nothing')), new: this.#sideInput('new', t('live')) }
  #restoreTicked = button(null, () => this.#actions.restoreFiles(this.#entry, this.#source, [...this.#changes.ticked]), { class: 'small primary', hidden: true })
  #compare = h('.compare', null,
    this.#restoreTicked,
    h('label', null, t('compare.old'), this.#inputs.old),
    h('label', null, t('compare.new'), this.#inputs.new))
  #browser = new FileBrowser((path) => this.#actions.restoreFiles(this.#entry, checkpointOf(this.#entry), [path]))
  #changes = new Changes({
    diffOf: async ({ path }) => (await run('file-diff', { ...this.#loaded, path })).diff,
    hunkActionsOf: ({ path }) => this.#hunkActions(path),
    onTick: () => this.#offerRestore(),
  })

  constructor(history, actions) {
    this.#history = history
    this.#actions = actions
    this.element = h('section.inspector', null, this.#head, h('.tab-bar', null, this.#tabs, this.#compare), this.#body)
  }

  /** Whether the user has ticked files or chosen a comparison, which a refresh must not take away. */
  get inUse() {
    return this.#changes.ticked.size > 0 || this.#comparing
  }

  get #comparing() {
    return this.#sides.old !== this.#entry?.base || this.#sides.new !== this.#entry?.id
  }

  show(entry) {
    const previous = this.#entry
    const same = previous?.key === entry.key
    const keepSides = same && this.inUse
    this.#entry = entry
    if (!same) this.#changes.untick()
    if (!keepSides) this.#sides = { old: entry.base, new: entry.id }
    this.#drawHead()
    if (!same || previous.id !== entry.id || previous.base !== entry.base) this.#load()
    else this.refreshLive()
  }

  /** Each look at the live files is a capture, so it is not done on a timer. */
  refreshLive() {
    const live = this.#tab === 'changes' ? !this.#sides.new || this.#showsLive : !checkpointOf(this.#entry ?? {})
    if (this.#entry && live) this.#load()
  }

  /** The older of the two goes on the left, and a project before its fork. A branch's name stands for its live files. */
  compareWith(other) {
    const history = this.#history
    const idOf = (entry) => (entry.of ? (entry.before ?? entry.of.id) : entry.id)
    const order = (entry) => (idOf(entry) ? Number(idOf(entry).slice(1)) : LIVE_ORDER + history.workspaces.indexOf(history.workspaceOf(entry)))
    const [older, newer] = [this.#entry, other].sort((a, b) => order(a) - order(b)).map((entry) => idOf(entry) ?? history.workspaceOf(entry).branch)
    this.#sides = { old: older, new: newer }
    this.openTab('changes')
  }

  openTab(name) {
    this.#tab = name
    this.#load()
  }

  /** The list takes the focus, so that Space does not press whichever button had it. */
  stepFile(by) {
    const { list } = this.#tab === 'browse' ? this.#browser : this.#changes
    list.step(by)
    list.element.focus()
  }

  tickFile() {
    if (this.#changes.element.isConnected && this.#source) this.#changes.tickSelected()
  }

  untick() {
    this.#changes.untick()
  }

  /** Hunks can be reverted wherever the whole entry can. */
  #hunkActions(path) {
    const [entry, turn] = [this.#entry, this.#entry.of ?? this.#entry]
    if (this.#comparing || !turn.id || this.#history.isPruned(turn) || !this.#history.undoCount(turn)) return null
    const work = { ...this.#actions.placeOf(entry), ...(entry.of ? { call: entry.call } : { turn: entry.turn }) }
    return hunkButtons(work, path, (id) => this.#actions.revertHunk(entry, work, id))
  }

  #offerRestore() {
    const { size } = this.#changes.ticked
    this.#restoreTicked.hidden = !size || !this.#source
    show(this.#restoreTicked, t('restore-files.title', size, this.#source))
  }

  #sideInput(side, placeholder) {
    const onchange = ({ target }) => {
      this.#sides = { ...this.#sides, [side]: target.value.trim() || undefined }
      this.#load()
    }
    return h('input', { placeholder, onchange, spellcheck: 'false', title: t('compare.hint') })
  }

  #load() {
    const entry = this.#entry
    const { name: workspace } = this.#history.workspaceOf(entry)
    if (this.#tabs.dataset.open !== this.#tab) {
      const focused = this.#tabs.contains(document.activeElement)
      this.#tabs.dataset.open = this.#tab
      show(this.#tabs, tabs(['changes', 'browse', 'reflection'], this.#tab, (name) => this.openTab(name)))
      if (focused) this.#tabs.querySelector('[aria-selected=true]').focus()
    }
    this.#compare.hidden = this.#tab !== 'changes'
    for (const [side, input] of Object.entries(this.#inputs)) if (input !== document.activeElement) input.value = this.#sides[side] ?? ''
    const place = (element) => {
      this.#body.classList.remove('loading')
      if (this.#body.firstChild !== element) show(this.#body, element)
    }
    const load = (promise, use) => {
      this.#body.classList.add('loading')
      this.#latest(promise, use, (error) => place(failure(error)))
    }
    const gone = this.#tab === 'changes' ? isUnknown(entry) && !this.#comparing : entry.of && !entry.before
    if (gone) {
      load(null, () => place(blank(t(`unknown.${this.#tab === 'changes' ? 'changes' : 'files'}`), t(entry.of ? 'unknown.call' : 'unknown.turn'))))
    } else if (this.#tab === 'browse') {
      load(null, () => place(this.#browser.element))
      this.#browser.show({ workspace, checkpoint: checkpointOf(entry) ?? undefined })
    } else if (this.#tab === 'reflection') {
      const fields = { ...this.#actions.placeOf(entry), checkpoint: checkpointOf(entry) }
      load(run('reflection', fields), (reply) => place(drawReflection(reply)))
    } else {
      const fields = { workspace, ...this.#sides }
      load(run('changes', fields), (reply) => {
        place(this.#changes.element)
        this.#showChanges(fields, reply)
      })
    }
  }

  #showChanges(fields, { changes, authors, old, new: now }) {
    this.#loaded = fields
    this.#source = old?.checkpoint
    this.#changes.element.classList.toggle('no-ticks', !this.#source)
    this.#showsLive = [old, now].some((side) => side && !side.checkpoint)
    const isOthers = (change) => change.authors.length > 0 && change.authors.every((index) => isNeighbour(this.#entry, authors[index]))
    const shown = this.#comparing ? changes : changes.filter((change) => !isOthers(change))
    const sided = old?.workspace === now.workspace ? authors : authors.map((author) => ({ ...author, side: author.workspace }))
    const same = fields.new ? t('no-changes.between', fields.old ?? t('nothing'), fields.new) : t('no-changes.live', fields.old)
    this.#changes.set(shown, old && sided, blank(t('no-changes'), !changes.length && same))
    this.#offerRestore()
  }

  #drawHead() {
    const entry = this.#entry
    const turn = entry.of ?? entry
    const facts = [
      turn.turn && t('turn', turn.turn),
      entry.tool,
      entry.restore?.id,
      turn.session && t('session', shortSession(turn.session)),
      entry.time && dateAndTime(entry.time),
      entry.time - entry.began >= 1 && duration(entry.time - entry.began),
      entry.path && printable(entry.path),
    ]
    show(this.#head,
      h('.heading-block', null,
        h('h1', { class: entry.of ? 'mono' : titleOf(entry).length > LONG_TITLE && 'long' }, titleOf(entry)),
        h('.facts', null,
          checkpointOf(entry) && h('code', null, checkpointOf(entry)),
          entry.outcome === 'success' ? chip(t('outcome.success'), 'good') : outcomeChip(entry),
          stateChip(this.#history, entry),
          this.#history.isPruned(turn) && chip(t('pruned'), null, t('pruned.hint')),
          entry.branch && entry.branch !== 'main' && chip(entry.branch, 'accent'),
          h('span', null, facts.filter(Boolean).join(' · ')))),
      h('.actions', null, this.#buttons(entry)),
      entry.error && h('pre.error', null, entry.error),
      turn.gap && notice('warn', t('gap.explained'), h('p', null, turn.gap)),
      entry.incomplete > 0 && notice('warn', t('incomplete.explained', entry.incomplete)))
  }

  #buttons(entry) {
    const [actions, checkpoint] = [this.#actions, checkpointOf(entry)]
    if (entry.kind === 'live') {
      return entry.workspace !== 'main' && [
        button(t('adopt'), () => actions.adopt(entry.workspace), { icon: 'adopt', class: 'primary' }),
        button(t('drop'), () => actions.drop(entry.workspace), { icon: 'trash' }),
      ]
    }
    const turn = entry.of ?? entry
    const count = turn.id && !this.#history.isPruned(turn) && this.#history.undoCount(turn)
    return [
      checkpoint && button(t(entry.of ? 'rewind.before-call' : 'rewind.here'), () => actions.rewind(entry, checkpoint), { icon: 'rewind', class: 'primary' }),
      count && !entry.of && button(t('undo.turns', count), () => actions.undo(entry), { icon: 'undo', title: t('undo.explained') }),
      count && button(t('revert'), () => actions.revert(entry), { icon: 'revert', title: t('revert.explained') }),
      checkpoint && button(t('fork'), () => actions.fork(entry, checkpoint), { icon: 'fork', title: t('fork.explained') }),
    ].filter(Boolean)
  }
}
