// What the user can do to the workspace.
import { run } from './api.js'
import { button, h } from './dom.js'
import { confirmDrop } from './losses.js'
import { act, ask, openDialog, reportFailure, succeeded } from './notices.js'
import { confirmRestore, leftBy, newestCheckpoint } from './preview.js'
import { confirmCommit } from './review.js'
import { shortId, shortSession, t } from './words.js'

const field = (label, input) => h('label.field', null, label, input)

export class Actions {
  #history
  #redoing = false
  /** The conversation that the user chose in the top bar, if any. */
  timeline
  /** Called after each restore that was made from this page. */
  onRestored = () => {}

  constructor(history) {
    this.#history = history
  }

  /** The entry's own session; failing that the chosen one, or the one last active in its workspace. */
  placeOf(entry, ownSession = true) {
    const { name } = this.#history.workspaceOf(entry)
    const sessions = this.#history.sessions.filter(({ workspace }) => workspace === name)
    const named = (wanted) => sessions.find(({ timeline }) => timeline === wanted)
    const session = (ownSession && named((entry?.of ?? entry)?.timeline)) || named(this.timeline) || sessions[0]
    return { workspace: name, session: session?.id }
  }

  #restore(command, title, fields, place, explained = command) {
    const where = [place.workspace !== 'main' && t('in-fork', place.workspace), place.session && t('of-session', shortSession(place.session))]
    confirmRestore({
      title,
      explanation: [t(`${explained}.explained`), ...where].filter(Boolean).join(' '),
      label: t(command),
      command,
      fields: { ...fields, ...place },
      done: (reply) => this.#restored(command, reply, place.workspace),
    })
  }

  #restored(command, reply, workspace, takenBack) {
    const { changes, git, notes, forked, session } = reply
    const left = reply.left.length
    const details = left > 0 && button(t('left.show'), () => openDialog(t('left.title'), h('.dialog-body', null, leftBy(reply)), 'roomy'))
    this.onRestored()
    const text = [t(`${command}.done`, changes.length, takenBack && this.#history.nameOf(takenBack)), git.length > 0 && t('in-git.count', git.length), left > 0 && t('left.count', left), ...notes, forked && t('continue-in', shortId(session))]
    const redo = command !== 'redo' && button(t('redo'), () => this.redo(workspace, { id: reply.restore, result: reply.id }), { icon: 'redo' })
    succeeded(text.filter(Boolean).join(' '), details, redo)
  }

  undoLast(entry) {
    this.#restore('undo', t('undo.title', 1), {}, this.placeOf(entry, false))
  }

  undo(turn) {
    const count = this.#history.undoCount(turn)
    this.#restore('undo', t('undo.title', count), { count }, this.placeOf(turn))
  }

  /** Takes back one restore. It shows a preview first, unless nothing has happened since and nothing is in the way. */
  async redo(workspace, restore) {
    if (this.#redoing) return
    this.#redoing = true
    try {
      const fields = { workspace, restore: restore.id }
      const [newest, since] = await Promise.all([newestCheckpoint(workspace), run('changes', { workspace, old: restore.result })])
      const preview = newest === restore.result && !since.changes.length && (await run('redo', { ...fields, preview: true }))
      if (!preview || preview.refusal || preview.left.length) this.previewRedo(workspace, restore)
      else this.#restored('redo', await act('redo', { ...fields, plan: preview.plan }), workspace, restore)
    } catch (error) {
      reportFailure(error)
    }
    this.#redoing = false
  }

  previewRedo(workspace, restore) {
    confirmRestore({
      title: t('redo.title', this.#history.nameOf(restore)),
      explanation: t('redo.explained'),
      label: t('redo'),
      command: 'redo',
      fields: { workspace, restore: restore.id },
      done: (reply) => this.#restored('redo', reply, workspace, restore),
    })
  }

  rewind(entry, checkpoint) {
    this.#restore('rewind', t('rewind.title', checkpoint), { checkpoint }, this.placeOf(entry))
  }

  revert(entry) {
    const [title, fields] = entry.of ? [t('revert.call'), { call: entry.call }] : [t('revert.title', entry.turn), { turn: entry.turn }]
    this.#restore('revert', title, fields, this.placeOf(entry))
  }

  revertHunk(entry, work, id) {
    this.#restore('revert', t('revert.hunk'), { ...work, hunks: [id] }, this.placeOf(entry), 'revert.hunk')
  }

  commit(entry) {
    confirmCommit(this.#history.workspaceOf(entry).name)
  }

  restoreFiles(entry, checkpoint, paths) {
    // Without "./", a name that starts with a tilde would mean a home directory.
    const fields = { checkpoint, paths: paths.map((path) => `./${path}`) }
    this.#restore('restore-files', t('restore-files.title', paths.length, checkpoint), fields, this.placeOf(entry))
  }

  adopt(branch) {
    const { parent } = this.#history.workspaceOf({ workspace: branch })
    this.#restore('adopt', t('adopt.title', branch, parent), { branch }, this.placeOf({ workspace: parent }))
  }

  fork(entry, checkpoint) {
    const taken = new Set(this.#history.entries.map(({ branch }) => branch))
    let value = `try-${checkpoint}`
    for (let number = 2; taken.has(value); number++) value = `try-${checkpoint}-${number}`
    const name = h('input', { value, required: true, spellcheck: 'false', onfocus: () => name.select() })
    const inPlace = h('input', { type: 'checkbox' })
    const content = [h('p', null, t('fork.explained')), field(t('fork.name'), name), h('label.check', null, inPlace, t('fork.in-place'))]
    ask(t('fork.title', checkpoint), content, t('fork'), async () => {
      const [fields, place] = [{ checkpoint, branch: name.value.trim() }, this.placeOf(entry)]
      if (inPlace.checked) return this.#restore('fork', t('fork.title', checkpoint), { ...fields, in_place: true }, place, 'fork.in-place')
      const { path, session } = await act('fork', { ...fields, ...place })
      const text = [t('fork.made'), session && t('continue-in', shortId(session))].filter(Boolean).join(' ')
      succeeded([text, h('code', null, path)], button(t('copy'), () => navigator.clipboard.writeText(path)))
    })
  }

  drop(branch) {
    const { parent } = this.#history.workspaceOf({ workspace: branch })
    confirmDrop(branch, parent)
  }

  checkpoint(entry) {
    const label = h('input', { placeholder: t('checkpoint.example'), maxlength: 200 })
    ask(t('checkpoint.title'), field(t('checkpoint.label'), label), t('checkpoint'), async () => {
      const { id } = await act('checkpoint', { label: label.value, workspace: this.#history.workspaceOf(entry).name })
      succeeded(t('checkpoint.done', id))
    })
  }
}
