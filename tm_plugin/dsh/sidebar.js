// Keeping DSH's list of workspaces and sessions true to tmfs.
import { existsSync } from 'node:fs'
import { dirname } from 'node:path'

import { agentOf } from './forking.js'

const REPLACED = '(replaced) '
// Where tmfs mounts a fork: forks/NAME in a project's state directory. Only `drop` removes that directory.
const FORK = /^.*\/[0-9a-f]+-[0-9a-f]{8}\/forks\/[^/]+/

export function hasTurns({ session }) {
  return session.snapshotEvents().some(({ type }) => type === 'turn/start')
}

/** Mark a session that a restore has replaced. An empty one is archived, or DSH would reuse it as a new session. */
export async function markReplaced(ctx, id) {
  const agent = await agentOf(ctx, id)
  if (!hasTurns(agent)) return ctx.get('workspaceRegistry').archiveSession(id)
  const titles = ctx.get('sessionTitle')
  const title = titles.get(agent.session)?.title ?? ''
  if (!title.startsWith(REPLACED.trim())) titles.rename(agent.session, REPLACED + title)
}

/** Take dropped forks off the list. Their sessions are archived, so their logs stay. */
export async function removeDroppedForks(ctx) {
  const registry = ctx.get('workspaceRegistry')
  for (const { id, path, sessionIds } of registry?.list() ?? []) {
    const [fork] = FORK.exec(path) ?? []
    if (!fork || existsSync(fork) || !existsSync(dirname(fork))) continue
    for (const session of sessionIds) await registry.archiveSession(session, { stopActivity: true })
    await registry.delete(id)
  }
}
