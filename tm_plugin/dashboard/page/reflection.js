// What went wrong in the attempts that were made from a checkpoint.
import { blank, chip, h } from './dom.js'
import { outcomeChip } from './timeline.js'
import { printable, shortSession, t } from './words.js'

const MOST_FILES = 12

function drawFailure(failure) {
  const { prompt, turn, session, workspace, error, tools, files } = failure
  const named = files.slice(0, MOST_FILES).map((path) => h('code', null, printable(path)))
  return h('.card', null,
    h('h3', null, prompt || t('turn', turn)),
    h('.facts', null, outcomeChip(failure), [t('turn', turn), t('session', shortSession(session)), workspace].join(' · ')),
    error && h('pre.error', null, error),
    tools.map((call) => [
      h('.card-line', null, chip(call.tool, 'bad'), h('code', null, call.summary)),
      call.error && h('pre.error', null, call.error),
    ]),
    files.length > 0 && h('.card-line.muted', null, t('reflection.files'), named, files.length > MOST_FILES && t('and-more', files.length - MOST_FILES)))
}

export function drawReflection({ checkpoint, failures, suggestedPromptPrefix: advice }) {
  if (!failures.length && !advice) return blank(t('reflection.none'), t('reflection.none.hint', checkpoint))
  return h('.scroll', { tabindex: 0 },
    h('.sheet', null,
      failures.length > 0 && h('h2', null, t('reflection.count', failures.length, checkpoint)),
      failures.map(drawFailure),
      h('.card', null, h('h3', null, t('reflection.advice')), h('pre.muted', null, advice))))
}
