// A list of changed files beside the diff of the chosen one. The inspector and the previews share it.
import { latestOnly } from './api.js'
import { drawDiff } from './code.js'
import { blank, chip, h, show } from './dom.js'
import { List } from './list.js'
import { failure } from './notices.js'
import { printable, shortSession, t } from './words.js'

const ROW_PX = 28
const MOST_AUTHORS = 6
const FILTER_FROM = 12
const GROUPS = ['conflict', 'foreign', 'mixed', 'agent', 'tmfs', 'unknown', 'other']

export const hasContent = ({ type }) => type === 'file' || type === 'link'

export function pathLabel(path) {
  const cut = path.lastIndexOf('/') + 1
  return h('span.path.clip', { title: printable(path) }, printable(path.slice(cut)), cut > 0 && h('span.directory', null, printable(path.slice(0, cut - 1))))
}

function groupOf(authors) {
  if (!authors) return 'other'
  const [foreign, agent] = [authors.some((author) => author.foreign), authors.some((author) => author.session)]
  if (foreign) return agent ? 'mixed' : 'foreign'
  return agent ? 'agent' : authors.length ? 'tmfs' : 'unknown'
}

/** An author has a `side` when two workspaces are compared. */
function authorChip({ side, session, turn, tool, command, pid, foreign }) {
  const who = session ? [shortSession(session), t('turn', turn), tool].filter(Boolean).join(' · ') : (command ?? t('unseen'))
  return chip(side ? `${side}: ${who}` : who, session ? 'accent' : foreign && 'warn', pid && `${command} (pid ${pid})`)
}

export class Changes {
  ticked = new Set()
  #changes = []
  #options
  #latest = latestOnly()
  #filter = h('input', { type: 'search', placeholder: t('filter-files'), 'aria-label': t('filter-files'), oninput: () => this.#list() })
  #toolbar = h('.toolbar', null, this.#filter)
  #detail = h('.detail')
  #panes
  #given
  #shown

  /** `diffOf` gives a change's diff, or a promise of it, and `hunkActionsOf` the buttons of its hunks. With `onTick`, files have tick boxes. */
  constructor(options) {
    this.#options = options
    this.list = new List({
      label: t('changes'),
      height: () => ROW_PX,
      draw: (row) => (row.heading ? this.#drawHeading(row) : this.#drawChange(row)),
      choose: (change) => this.#choose(change),
      keys: { ' ': () => this.tickSelected() },
    })
    this.#panes = h('.panes', null, h('.file-pane', null, this.#toolbar, this.list.element), this.#detail)
    this.element = h('.changes.fill')
  }

  /** `authors` is null where nobody is to be named. The chosen file stays chosen if it is still among the changes. */
  set(changes, authors, empty) {
    const given = JSON.stringify([changes, authors])
    // Rows that are drawn again between the press and the release of a button lose the click.
    if (given === this.#given && this.list.selected && changes.length) return this.#choose(this.list.selected, false)
    this.#given = given
    this.#changes = changes.map((change) => {
      const by = authors && change.authors.map((index) => authors[index])
      return { ...change, key: change.path, by: by ?? [], group: change.status === 'conflict' ? 'conflict' : groupOf(by) }
    })
    this.#toolbar.hidden = changes.length < FILTER_FROM
    if (this.#toolbar.hidden) this.#filter.value = ''
    const paths = new Set(changes.map(({ path }) => path))
    this.ticked = new Set([...this.ticked].filter((path) => paths.has(path)))
    if (!changes.length || !this.#panes.parentNode) show(this.element, changes.length ? this.#panes : empty)
    this.#list()
  }

  tickSelected() {
    const change = this.list.selected
    if (change) this.#tick([change], !this.ticked.has(change.path))
  }

  untick() {
    this.ticked.clear()
    this.list.redraw()
    this.#options.onTick()
  }

  #list() {
    const wanted = this.#filter.value.toLowerCase()
    const groups = Map.groupBy(this.#changes.filter(({ path }) => path.toLowerCase().includes(wanted)), ({ group }) => group)
    const rows = GROUPS.filter((name) => groups.has(name)).flatMap((name) => [
      { key: `/${name}`, heading: name, members: groups.get(name) },
      ...groups.get(name),
    ])
    this.list.set(rows)
    const change = this.list.selected ?? groups.get('agent')?.find(hasContent) ?? rows.find(hasContent) ?? rows[1]
    if (change) return this.#choose(change, change !== this.list.selected)
    this.#latest(null, () => this.#showDetail(null, blank(t('no-matches'))))
  }

  #tick(changes, on) {
    if (!this.#options.onTick) return
    for (const { path } of changes) on ? this.ticked.add(path) : this.ticked.delete(path)
    this.list.redraw()
    this.list.element.focus()
    this.#options.onTick()
  }

  #box(changes, label) {
    const checked = changes.every(({ path }) => this.ticked.has(path))
    const onclick = (event) => {
      event.stopPropagation()
      this.#tick(changes, !checked)
    }
    return this.#options.onTick && h('input', { type: 'checkbox', checked, onclick, tabindex: -1, 'aria-label': label })
  }

  #drawHeading({ heading, members }) {
    const label = t(`group.${heading}`)
    return h('.row.heading', { class: heading }, this.#box(members, label), h('span.clip', null, label), h('span.count', null, t('{0}', members.length)))
  }

  #drawChange(change) {
    const { path, status, type, group } = change
    return h('.row.change', { class: group },
      this.#box([change], printable(path)),
      h('span.status', { class: status, title: t(`status.${status}`) }, status === 'conflict' ? '!' : status[0].toUpperCase()),
      pathLabel(path),
      type !== 'file' && chip(t(`type.${type}`)))
  }

  #choose(change, reveal = true) {
    this.list.select(change.key, reveal)
    const diff = hasContent(change) ? this.#options.diffOf(change) : null
    const both = Promise.all([diff, diff && this.#options.hunkActionsOf?.(change)])
    this.#latest(both, (found) => this.#showDiff(change, ...found), (error) => this.#showDetail(null, failure(error)))
  }

  #showDiff(change, text, actions) {
    const identity = JSON.stringify([change, text, actions?.key])
    if (identity === this.#shown) return // a refresh must not lose the reader's place
    const diff = text && drawDiff(change.path, text, change.renamedFrom ? 'same-content' : 'empty-file', actions?.of)
    const authors = [...new Map(change.by.map(authorChip).map((each) => [each.textContent, each])).values()]
    this.#showDetail(identity,
      h('header.detail-head', null,
        h('code.clip', null, printable(change.path)),
        change.renamedFrom && h('span.muted.clip', null, t('renamed-from', printable(change.renamedFrom))),
        diff?.added > 0 && h('span.status.added', null, `+${diff.added}`),
        diff?.removed > 0 && h('span.status.deleted', null, `−${diff.removed}`),
        h('.authors', null, authors.slice(-MOST_AUTHORS), authors.length > MOST_AUTHORS && chip(`+${authors.length - MOST_AUTHORS}`))),
      h('.scroll', { tabindex: 0 }, diff ? diff.element : blank(t(`status.${change.status}`), t(`no-content.${change.type}`))))
  }

  #showDetail(identity, ...content) {
    this.#shown = identity
    show(this.#detail, content)
  }
}
