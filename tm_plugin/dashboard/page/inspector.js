// Everything about the selected entry: what it is, what can be done with it, and its changes, files and reflection.
import { latestOnly, run } from './api.js'
import { FileBrowser } from './browser.js'
import { Changes } from './changes.js'
import { blank, button, chip, h, show, tabs } from './dom.js'
import { titleOf } from './history.js'
import { failure, notice } from './notices.js'
import { drawReflection } from './reflection.js'
import { outcomeChip } from './timeline.js'
import { dateAndTime, duration, printable, shortSession, t } from './words.js'

const LONG_TITLE = 120

/** The checkpoint that "here" means: for a tool call, the one before it. */
export const checkpointOf = (entry) => (entry.kind === 'call' ? entry.base : entry.id)

export class Inspector {
  #history
  #actions
  #entry
  #tab = 'changes'
  // The two sides that are compared. With no `new`, it is the live files.
  #sides = {}
  #loaded = {}
  #latest = latestOnly()
  #head = h('header.inspector-head')
  #tabs = h('div')
  #body = h('.fill')
  #inputs = { old: this.#sideInput('old', t('nothing')), new: this.#sideInput('new', t('live')) }
  #restoreTicked = button(null, () => this.#actions.restoreFiles(this.#entry, this.#loaded.old, [...this.#changes.ticked]), { class: 'small primary', hidden: true })
  #compare = h('.compare', null,
    this.#restoreTicked,
    h('label', null, t('compare.old'), this.#inputs.old),
    h('label', null, t('compare.new'), this.#inputs.new))
  #browser = new FileBrowser((path) => this.#actions.restoreFiles(this.#entry, checkpointOf(this.#entry), [path]))
  #changes = new Changes({
    diffOf: async ({ path }) => (await run('file-diff', { ...this.#loaded, path })).diff,
    onTick: () => this.#offerRestore(),
  })

  constructor(history, actions) {
    this.#history = history
    this.#actions = actions
    this.element = h('section.inspector', null, this.#head, h('.tab-bar', null, this.#tabs, this.#compare), this.#body)
  }

  /** Whether the user has ticked files or chosen a comparison, which a refresh must not take away. */
  get inUse() {
    return this.#changes.ticked.size > 0 || this.#sides.old !== this.#entry?.base || this.#sides.new !== this.#entry?.id
  }

  show(entry) {
    const previous = this.#entry
    const same = previous?.key === entry.key
    const keepSides = same && this.inUse
    this.#entry = entry
    if (!same) this.#changes.untick()
    if (!keepSides) this.#sides = { old: entry.base, new: entry.id }
    this.#drawHead()
    if (!same || previous.id !== entry.id) this.#load()
    else this.refreshLive()
  }

  /** Each look at the live files is a capture, so it is not done on a timer. */
  refreshLive() {
    const live = this.#tab === 'changes' ? !this.#sides.new : !checkpointOf(this.#entry ?? {})
    if (this.#entry && live) this.#load()
  }

  /** The older of the two goes on the left. */
  compareWith(other) {
    const order = ({ id }) => (id ? Number(id.slice(1)) : Infinity)
    const [older, newer] = [this.#entry, other].sort((a, b) => order(a) - order(b))
    this.#sides = { old: older.id ?? older.base, new: newer.id }
    this.openTab('changes')
  }

  openTab(name) {
    this.#tab = name
    this.#load()
  }

  get fileList() {
    return (this.#tab === 'browse' ? this.#browser : this.#changes).list
  }

  #offerRestore() {
    const { size } = this.#changes.ticked
    this.#restoreTicked.hidden = !size || !this.#loaded.old
    show(this.#restoreTicked, t('restore-files.title', size, this.#loaded.old))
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
    if (this.#tab === 'browse') {
      load(null, () => place(this.#browser.element))
      this.#browser.show({ workspace, checkpoint: checkpointOf(entry) })
    } else if (this.#tab === 'reflection') {
      const fields = { ...this.#actions.placeOf(entry), checkpoint: checkpointOf(entry) }
      load(run('reflection', fields), (reply) => place(drawReflection(reply)))
    } else {
      const fields = { workspace, ...this.#sides }
      load(run('changes', fields), ({ changes, authors }) => {
        this.#loaded = fields
        place(this.#changes.element)
        this.#changes.set(changes, authors, blank(t('no-changes'), fields.new ? t('no-changes.between', fields.old ?? t('nothing'), fields.new) : t('no-changes.live', fields.old)))
        this.#offerRestore()
      })
    }
  }

  #drawHead() {
    const entry = this.#entry
    const turn = entry.of ?? entry
    const facts = [
      turn.turn && t('turn', turn.turn),
      entry.tool,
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
          this.#history.isUndone(entry) && chip(t('undone')),
          entry.branch && entry.branch !== 'main' && chip(entry.branch, 'accent'),
          h('span', null, facts.filter(Boolean).join(' · ')))),
      h('.actions', null, this.#buttons(entry)),
      entry.error && h('pre.error', null, entry.error),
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
    const count = (entry.of ?? entry).id && this.#history.undoCount(entry.of ?? entry)
    return [
      checkpoint && button(t(entry.of ? 'rewind.before-call' : 'rewind.here'), () => actions.rewind(entry, checkpoint), { icon: 'rewind', class: 'primary' }),
      count && !entry.of && button(t('undo.turns', count), () => actions.undo(entry), { icon: 'undo', title: t('undo.explained') }),
      count && button(t('revert'), () => actions.revert(entry), { icon: 'revert', title: t('revert.explained') }),
      checkpoint && button(t('fork'), () => actions.fork(entry, checkpoint), { icon: 'fork', title: t('fork.explained') }),
    ].filter(Boolean)
  }
}
