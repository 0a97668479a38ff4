// The dialog before every restore: it shows the plan, and then runs exactly that plan.
import { latestOnly, run } from './api.js'
import { Changes } from './changes.js'
import { blank, button, h, show } from './dom.js'
import { failure, notice, openDialog } from './notices.js'
import { hasPhrase, printable, t } from './words.js'

const MODES = ['safe', 'merge', 'force']
const MOST_LISTED = 50

function reasons(tone, title, items, hint) {
  const item = ({ path, reason }) => h('li', null, h('code', null, printable(path)), ' ', h('span.muted', null, reason))
  return items?.length > 0 && notice(tone, title,
    hint && h('p', null, hint),
    h('ul', null, items.slice(0, MOST_LISTED).map(item), items.length > MOST_LISTED && h('li', null, t('and-more', items.length - MOST_LISTED))))
}

function warningsOf({ refusal, conflicts = [], notKept, left, notes = [], effects, suspectedEffects }) {
  const ofPaths = refusal && conflicts.length > 0 && hasPhrase(`conflict.${refusal.code}`)
  return [
    ofPaths ? reasons('bad', t(`error.${refusal.code}`), conflicts, t(`conflict.${refusal.code}`)) : refusal && failure(refusal),
    reasons('warn', t('not-kept'), notKept),
    reasons('warn', t('left-alone'), left),
    reasons('warn', t('effects.stay'), effects.map(({ operation, failureSemantics }) => ({ path: operation, reason: failureSemantics }))),
    reasons('warn', t('effects.suspected'), suspectedEffects.map(({ summary }) => ({ path: summary }))),
    notes.map((note) => notice('warn', note)),
  ]
}

/** Previews `command` with `fields`, and on confirmation calls `done` with its reply. */
export function confirmRestore({ title, explanation, label, command, fields, done }) {
  const latest = latestOnly()
  const options = {}
  let plan
  const changes = new Changes({ diffOf: ({ diff }) => diff ?? null })
  const warnings = h('.warnings')
  const confirm = button(label, carryOut, { class: 'primary', disabled: true })
  const radios = MODES.map((value) => h('input', { type: 'radio', name: 'mode', value, onchange: () => load({ mode: value }) }))
  const option = (name) =>
    h('label.check', { title: t(`option.${name}.hint`) },
      h('input', { type: 'checkbox', name, onchange: ({ target }) => load({ [name]: target.checked }) }), t(`option.${name}`))
  const modeHint = h('p.muted.mode-hint')
  const dialog = openDialog(title, [
    h('p.lead', null, explanation),
    warnings,
    changes.element,
    h('footer', null,
      h('.segments', { role: 'radiogroup', 'aria-label': t('mode') }, radios.map((radio) => h('label', null, radio, t(`mode.${radio.value}`)))),
      option('preserve_hand_edits'),
      option('delete_new_ignored'),
      button(t('cancel'), () => dialog.close(), { class: 'push' }),
      confirm,
      modeHint),
  ], 'wide')
  show(changes.element, blank(t('loading')))
  load()

  function load(changed, problem) {
    Object.assign(options, changed)
    confirm.disabled = true
    const use = ([preview, { capabilities }]) => {
      plan = preview.plan
      dialog.querySelector('[name=preserve_hand_edits]').checked = options.preserve_hand_edits ?? capabilities.policies.preserveVerifiedHandEditsByDefault
      for (const radio of radios) radio.checked = radio.value === preview.mode
      show(modeHint, t(`mode.${preview.mode}.hint`))
      show(warnings, problem && failure(problem), warningsOf(preview))
      changes.set(preview.changes, [], blank(t(preview.refusal ? 'nothing-else' : 'nothing-to-change')))
      confirm.disabled = Boolean(preview.refusal)
      confirm.className = preview.mode === 'force' ? 'danger' : 'primary'
      // Not after a failure: a second press of Enter must not confirm a plan that nobody has read.
      if (!changed && !problem) confirm.focus()
    }
    const fail = (error) => {
      show(warnings, failure(error))
      changes.set([], [], null)
    }
    latest(Promise.all([run(command, { ...fields, ...options, preview: true }), run('capabilities')]), use, fail)
  }

  async function carryOut() {
    confirm.disabled = true
    dialog.classList.add('busy')
    try {
      const reply = await run(command, { ...fields, ...options, plan })
      dialog.close()
      done(reply)
    } catch (error) {
      load(null, error) // the plan is spent, so show how things stand now
    }
    dialog.classList.remove('busy')
  }
}
