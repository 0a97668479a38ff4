// The dialog before every restore: it shows the plan, and then runs exactly that plan.
import { latestOnly, run } from './api.js'
import { Changes } from './changes.js'
import { blank, button, h, show } from './dom.js'
import { titleOf } from './history.js'
import { act, failure, listNotice, notice, openDialog, pathItem, reportFailure, succeeded } from './notices.js'
import { hasPhrase, printable, t } from './words.js'

const MODES = ['safe', 'merge', 'force-conflicts', 'force']

function reasons(tone, title, items, hint) {
  const draw = ({ path, reason, command }) => [pathItem(path), ' ', h('span.muted', null, reason), command && h('code.command', null, printable(command))]
  return listNotice(tone, title, items, draw, hint)
}

/** What a restore leaves undone. Its preview and its reply both have these fields. */
export function leftBy({ notKept, left }) {
  const lost = new Set(notKept.map(({ path }) => path))
  const hint = (items) => items.some(({ command }) => command) && t('left.commands')
  const others = left.filter(({ path }) => !lost.has(path))
  return [reasons('warn', t('not-kept'), notKept, hint(notKept)), reasons('warn', t('left-alone'), others, hint(others))]
}

/** A conflict is listed among the changes, with the diff that overwriting it would make. */
const asChange = ({ path, diff }) => ({ path, diff, status: 'conflict', type: 'file' })

export const newestCheckpoint = async (workspace) => (await run('list', { workspace, limit: 1, all: true })).checkpoints[0].id

/** The checkpoint that `command` has made in a workspace since the checkpoint `since`, if there is one. */
async function findRestore(command, workspace, since) {
  const { nodes } = await run('dag', { after: Number(since.slice(1)) })
  return nodes.find((node) => node.kind === command && node.workspace === workspace)
}

function warningsOf(preview) {
  const { refusal, conflicts, notes, effects, suspectedEffects } = preview
  const ofPaths = refusal && conflicts.length > 0 && hasPhrase(`conflict.${refusal.code}`)
  return [
    ofPaths ? reasons('bad', t(`error.${refusal.code}`), conflicts, t(`conflict.${conflicts.every(({ mergeable }) => mergeable) ? 'mergeable' : refusal.code}`)) : refusal && failure(refusal),
    listNotice('accent', t('in-git'), preview.git, ({ summary }) => printable(summary)),
    leftBy(preview),
    reasons('warn', t('effects.stay'), effects.map(({ operation, failureSemantics }) => ({ path: operation, reason: failureSemantics }))),
    reasons('warn', t('effects.suspected'), suspectedEffects.map(({ summary }) => ({ path: summary }))),
    notes.map((note) => notice('warn', note)),
  ]
}

/** Previews `command` with `fields`, and on confirmation calls `done` with its reply. */
export function confirmRestore({ title, explanation, label, command, fields, done }) {
  const latest = latestOnly()
  const options = {}
  let plan, since
  const changes = new Changes({ diffOf: ({ diff }) => diff ?? null })
  const warnings = h('.warnings')
  const confirm = button(label, carryOut, { class: 'primary', disabled: true })
  const radios = MODES.map((value) => h('input', { type: 'radio', name: 'mode', value, onchange: () => load({ mode: value }) }))
  const option = (name) =>
    h('label.check', { title: t(`option.${name}.hint`) },
      h('input', { type: 'checkbox', name, onchange: ({ target }) => load({ [name]: target.checked }) }), t(`option.${name}`))
  const keepGit = option('keep_git')
  keepGit.hidden = true
  const modeHint = h('p.muted.mode-hint')
  const dialog = openDialog(title, [
    h('p.lead', null, explanation),
    warnings,
    changes.element,
    h('footer', null,
      h('.segments', { role: 'radiogroup', 'aria-label': t('mode') }, radios.map((radio) => h('label', null, radio, t(`mode.${radio.value}`)))),
      option('preserve_hand_edits'),
      option('delete_new_ignored'),
      keepGit,
      h('.choices.push', null, button(t('cancel'), () => dialog.close()), confirm),
      modeHint),
  ], 'wide')
  show(changes.element, blank(t('loading')))
  load()

  function load(changed, problem) {
    Object.assign(options, changed)
    confirm.disabled = true
    const use = ([preview, newest]) => {
      plan = preview.plan
      since = newest
      dialog.querySelector('[name=preserve_hand_edits]').checked = preview.preserveHandEdits
      keepGit.hidden = !preview.git.length && !options.keep_git
      for (const radio of radios) radio.checked = radio.value === preview.mode
      show(modeHint, t(`mode.${preview.mode}.hint`))
      show(warnings, problem && failure(problem), warningsOf(preview))
      changes.set([...preview.conflicts.filter(({ diff }) => diff).map(asChange), ...preview.changes], null, blank(t(preview.refusal ? 'nothing-else' : 'nothing-to-change')))
      confirm.disabled = Boolean(preview.refusal)
      confirm.className = preview.mode.startsWith('force') ? 'danger' : 'primary'
      // Not after a failure: a second press of Enter must not confirm a plan that nobody has read.
      if (!changed && !problem) confirm.focus()
    }
    const fail = (error) => {
      show(warnings, problem && failure(problem), failure(error))
      changes.set([], null, null)
    }
    latest(Promise.all([run(command, { ...fields, ...options, preview: true }), newestCheckpoint(fields.workspace)]), use, fail)
  }

  async function carryOut() {
    confirm.disabled = true
    dialog.classList.add('busy')
    try {
      const reply = await act(command, { ...fields, ...options, plan })
      dialog.close()
      done(reply)
    } catch (error) {
      await explain(error).catch(() => showFailure(error))
    }
    dialog.classList.remove('busy')
  }

  /** An orchestrator that has restarted remembers no answers, but its history shows whether the restore happened. */
  async function explain(error) {
    if (error.code !== 'REQUEST_NOT_FOUND') return showFailure(error)
    const node = await findRestore(command, fields.workspace, since)
    if (!node) return showFailure({ code: 'NOT_DONE' })
    dialog.close()
    succeeded(t('found-in-history', titleOf(node), node.id))
  }

  /** The plan is spent, so an open dialog shows how things stand now. */
  function showFailure(error) {
    dialog.open ? load(null, error) : reportFailure(error)
  }
}
