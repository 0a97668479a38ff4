// The dialogs of Prune and Drop. Each says what would be lost, and then runs exactly that plan.
import { run } from './api.js'
import { blank, button, h, show } from './dom.js'
import { act, failure, listNotice, notice, openDialog, pathItem, reportFailure, succeeded } from './notices.js'
import { bytes, printable, shortSession, t } from './words.js'

const MOST_NAMED = 40

const turnItem = ({ turn, session, prompt }) => [h('span.muted', null, `${t('turn', turn)} · ${shortSession(session)} `), printable(prompt)]
const commitItem = ({ branch, summary }) => [pathItem(branch), ' ', printable(summary)]

/** What a fork holds that the workspace it came from does not. */
function forkWork(tone, { branch, changes, ignored, commits }) {
  return [
    listNotice(tone, t('fork-work.changes', changes.length, branch), changes, pathItem),
    listNotice(tone, t('fork-work.ignored', ignored.length, branch), ignored, pathItem),
    listNotice(tone, t('fork-work.commits', commits.length, branch), commits, commitItem),
  ].filter(Boolean)
}

/**
 * `previewed` is the field that asks `command` for a plan. `describe` turns the preview into the dialog's `content`,
 * and says whether the plan is `empty`.
 */
function confirmPlan({ command, title, fields, previewed, describe, done }) {
  let plan
  const body = h('.dialog-body', null, blank(t('loading')))
  const confirm = button(t(command), carryOut, { class: 'danger', disabled: true })
  const dialog = openDialog(title, [body, h('footer', null, button(t('cancel'), () => dialog.close(), { class: 'push' }), confirm)], 'roomy')
  load()

  async function load(problem) {
    try {
      const preview = await run(command, { ...fields, [previewed]: true })
      const { content, empty } = describe(preview)
      plan = preview.plan
      show(body, problem && failure(problem), content)
      confirm.disabled = Boolean(empty)
    } catch (error) {
      show(body, problem && failure(problem), failure(error))
    }
  }

  async function carryOut() {
    confirm.disabled = true
    try {
      const reply = await act(command, { ...fields, plan })
      dialog.close()
      succeeded(done(reply))
    } catch (error) {
      dialog.open ? load(error) : reportFailure(error)
    }
  }
}

function describePrune({ wouldRemoveCheckpointIds: going, lost }) {
  if (!going.length) return { content: h('p', null, t('prune.nothing')), empty: true }
  const named = [...going.slice(0, MOST_NAMED), going.length > MOST_NAMED ? t('and-more', going.length - MOST_NAMED) : '']
  const content = [
    h('p', null, h('strong', null, t('prune.count', going.length)), ' ', t('prune.warning')),
    lost.forks.map((work) => [notice('bad', t('lost.fork', work.branch)), forkWork('bad', work)]),
    listNotice('bad', t('lost.left-behind', lost.turnsLeftBehind.length), lost.turnsLeftBehind, turnItem),
    listNotice('warn', t('lost.turns', lost.turns.length), lost.turns, turnItem),
    listNotice('warn', t('lost.kept-files', lost.keptFiles.length), lost.keptFiles, pathItem),
    lost.rescues > 0 && notice('warn', t('lost.restores', lost.rescues)),
    h('pre.muted', null, named.join(' ')),
  ]
  return { content }
}

export function confirmPrune(fields) {
  const done = ({ removedCheckpointIds, reclaimedBytes }) => t('prune.done', removedCheckpointIds.length, bytes(reclaimedBytes))
  confirmPlan({ command: 'prune', title: t('prune.title'), fields, previewed: 'dry_run', describe: describePrune, done })
}

export function confirmDrop(branch, workspace) {
  const describe = ({ work }) => {
    const own = forkWork('warn', work)
    return { content: [h('p', null, t('drop.explained')), own, h('p', null, t(own.length ? 'drop.kept' : 'drop.nothing'))] }
  }
  const done = () => t('drop.done', branch)
  confirmPlan({ command: 'drop', title: t('drop.title', branch), fields: { branch, workspace }, previewed: 'preview', describe, done })
}
