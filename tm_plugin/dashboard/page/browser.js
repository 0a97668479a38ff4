// The files of one checkpoint, as a tree beside the chosen file's content.
import { latestOnly, run } from './api.js'
import { hasContent } from './changes.js'
import { drawFile } from './code.js'
import { blank, button, chip, h, icon, show } from './dom.js'
import { List } from './list.js'
import { failure } from './notices.js'
import { blameGutters } from './review.js'
import { bytes, printable, t } from './words.js'

const ROW_PX = 28
const INDENT_PX = 14

export class FileBrowser {
  #place
  #restore
  #open = new Set()
  #detail = h('.detail')
  #latestTree = latestOnly()
  #latestFile = latestOnly()
  #shown
  // The open path. It stays open at checkpoints that lack it.
  #chosen

  /** `restore` gets a path that the user wants back as this checkpoint has it. */
  constructor(restore) {
    this.#restore = restore
    this.list = new List({
      label: t('browse'),
      height: () => ROW_PX,
      draw: (row) => this.#draw(row),
      choose: (row, click) => {
        this.#chosen = row.key
        this.#choose(row)
        if (click) this.#toggle(row, !this.#open.has(row.key))
      },
      keys: {
        ArrowRight: (row) => this.#toggle(row, true),
        ArrowLeft: (row) => this.#toggle(row, false),
        Enter: (row) => this.#toggle(row, !this.#open.has(row.key)),
      },
    })
    this.element = h('.panes.browser', null, h('.file-pane', null, this.list.element), this.#detail)
  }

  /** Open directories and the chosen file carry over, so one file can be followed through time. */
  show(place) {
    this.#place = place
    const use = (rows) => {
      if (JSON.stringify(rows) !== JSON.stringify(this.list.items)) this.list.set(rows)
      if (this.#chosen && !rows.some(({ key }) => key === this.#chosen)) return this.#showHidden(this.#chosen)
      const row = this.list.selected ?? rows.find(({ name }) => /^readme/i.test(name)) ?? rows.find(hasContent)
      this.#chosen = row?.key
      if (row) this.#choose(row)
      else this.#latestFile(null, () => this.#showDetail(null, blank(t(rows.length ? 'choose-file' : 'no-files'))))
    }
    this.#latestTree(this.#rowsOf('', 0), use, (error) => this.#showDetail(null, failure(error)))
  }

  async #rowsOf(directory, depth) {
    const { entries } = await run('browse', { ...this.#place, path: directory })
    const rows = entries.map(async (entry) => {
      const key = directory ? `${directory}/${entry.name}` : entry.name
      const open = entry.type === 'directory' ? this.#open.has(key) : null
      return [{ ...entry, key, depth, open }, open ? await this.#rowsOf(key, depth + 1) : []]
    })
    return (await Promise.all(rows)).flat(2)
  }

  #toggle({ key, type }, open) {
    if (type !== 'directory') return
    open ? this.#open.add(key) : this.#open.delete(key)
    this.show(this.#place)
  }

  #draw({ name, type, depth, open }) {
    const directory = type === 'directory'
    return h('.row.tree', { class: !directory && !hasContent({ type }) && 'muted', 'aria-expanded': open, style: { paddingLeft: `${8 + depth * INDENT_PX}px` } },
      h('span.twisty', null, directory && icon('chevron')),
      icon(directory ? 'folder' : 'file'),
      h('span.path.clip', null, printable(name)),
      !directory && type !== 'file' && chip(t(`type.${type}`)))
  }

  #choose(row) {
    this.list.select(row.key)
    const file = hasContent(row) ? this.#read(row.key) : { ...row, path: row.key }
    this.#latestFile(file, (found) => this.#showFile(found), (error) => this.#showDetail(null, failure(error)))
  }

  /** A file is still shown if its authors cannot be found, with the reason above it. */
  async #read(path) {
    const place = this.#place
    const file = await run('browse', { ...place, path })
    if (file.type !== 'file' || !file.text) return file
    const blame = await run('blame', { ...place, path: `./${path}`, lines: true }).catch((error) => ({ error }))
    return { ...file, lines: blame.lines, error: blame.error }
  }

  /** The chosen path has no row: this checkpoint lacks it, or its folder is closed. */
  #showHidden(path) {
    const fail = (error) =>
      this.#showDetail(null,
        h('header.detail-head', null, h('code.clip', null, printable(path))),
        error.code === 'PATH_NOT_FOUND' ? blank(t('not-here')) : failure(error))
    this.#latestFile(this.#read(path), (found) => this.#showFile(found), fail)
  }

  #showFile({ path, type, mode, size, binary, text, lines, error }) {
    const identity = JSON.stringify([this.#place, path, mode, size, text, lines])
    if (identity === this.#shown) return
    const why = !hasContent({ type }) ? `no-content.${type}` : binary ? 'binary' : size ? 'too-large' : 'empty-file'
    this.#showDetail(identity,
      h('header.detail-head', null,
        h('code.clip', null, printable(path)),
        size !== undefined && h('span.muted', null, `${bytes(size)} · ${mode}`),
        this.#place.checkpoint && button(t('restore-this'), () => this.#restore(path), { icon: 'rewind', class: 'small push' })),
      error && h('.note', null, t('blame.failed', error.message)),
      h('.scroll', { tabindex: 0 }, text ? drawFile(path, text, lines && blameGutters(lines)) : blank(t(type === 'directory' ? 'choose-file' : why))))
  }

  #showDetail(identity, ...content) {
    this.#shown = identity
    show(this.#detail, content)
  }
}
