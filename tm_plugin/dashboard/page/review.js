// Reviewing the agent's work: who wrote each line, reverting a hunk, and committing.
import { latestOnly, run } from './api.js'
import { button, h, show } from './dom.js'
import { act, ask, failure, listNotice, pathItem, succeeded } from './notices.js'
import { printable, shortSession, t } from './words.js'

const firstLine = (text) => printable(text.trim().split('\n')[0])

function authorOf({ session, turn, tool, prompt, checkpoint, command, commit, author, summary }) {
  if (session) {
    const title = [[shortSession(session), t('turn', turn), tool].filter(Boolean).join(' · '), prompt].join('\n')
    return { tag: 'a.gutter.agent', label: `${t('turn', turn)} · ${firstLine(prompt)}`, title, href: `#${checkpoint}` }
  }
  if (commit) return { tag: 'span.gutter', label: `${commit.slice(0, 7)} ${printable(summary)}`, title: `${author}\n${summary}` }
  return command ? { tag: 'span.gutter.foreign', label: t('blame.other', printable(command)), title: command } : { tag: 'span.gutter', label: t('blame.older') }
}

/** An element for each line. Only the first of a run of lines by one author names it. */
export function blameGutters(lines) {
  let previous
  return lines.map((line) => {
    const author = authorOf(line)
    const { tag, label, ...attributes } = author
    const repeats = JSON.stringify(author) === previous
    previous = JSON.stringify(author)
    return h(tag, { ...attributes, ...(repeats && { tabindex: -1, 'aria-hidden': true }) }, !repeats && label)
  })
}

const editsOf = (hunk) => hunk.split('\n').filter((line) => /^[+-]/.test(line)).join('\n')

/**
 * The page's diff is between two checkpoints, so it may hold others' edits too.
 * A hunk of it gets a button if it makes just the same edits as one of the work's own.
 */
export async function hunkButtons(work, path, revert) {
  const { hunks } = await run('show', { ...work, paths: [`./${path}`] })
  const own = Map.groupBy(hunks.filter((hunk) => hunk.path === path), ({ patch }) => editsOf(patch.slice(patch.indexOf('\n@@'))))
  const of = (hunk) => {
    const alike = own.get(editsOf(hunk)) ?? []
    const match = alike.length === 1 ? alike[0] : alike.find(({ patch }) => patch.endsWith(hunk))
    return match && button(t('revert.hunk.button'), () => revert(match.id), { icon: 'revert', class: 'small', title: t('revert.hunk.explained') })
  }
  return { key: [work, hunks.map(({ id }) => id)], of }
}

export function confirmCommit(workspace) {
  const latest = latestOnly()
  const planned = h('div')
  const message = h('input', { placeholder: t('commit.from-prompts'), onchange: load })
  const perTurn = h('input', { type: 'checkbox', onchange: load })
  const fields = () => ({ workspace, per_turn: perTurn.checked, message: message.value.trim() || undefined })

  function load() {
    const item = (commit) => h('li', null, firstLine(commit.message), ' ', h('span.muted', { title: commit.paths.map(printable).join('\n') }, t('files', commit.paths.length)))
    const use = ({ commits, left, mixed }) =>
      show(planned,
        commits.length ? h('ol.commits', null, commits.map(item)) : h('p.muted', null, t('commit.nothing')),
        listNotice('warn', t('commit.left'), left, ({ path, reason }) => [pathItem(path), ' ', h('span.muted', null, reason)]),
        listNotice('warn', t('commit.mixed'), mixed, pathItem))
    latest(run('commit', { ...fields(), preview: true }), use, (error) => show(planned, failure(error)))
  }

  const content = [h('p', null, t('commit.explained')), h('label.field', null, t('commit.message'), message), h('label.check', null, perTurn, t('commit.per-turn')), planned]
  ask(t('commit.title'), content, t('commit'), async () => {
    const { commits } = await act('commit', fields())
    succeeded(commits.length ? t('commit.done', commits.length) : t('commit.nothing'))
  })
  load()
}
