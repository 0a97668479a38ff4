// The page's copy of the history. An entry is a checkpoint, a turn, a running turn or a workspace's live files.
import { run } from './api.js'
import { conversations, hasPhrase, shortSession, t } from './words.js'

export class History {
  /** Newest first. Each has `key`, `parent` (a key), `base` and, unless it is live, `id`. */
  entries = []
  workspaces = []
  sessions = []
  #nodes = []
  #byKey = new Map()
  #newest
  #count = 0
  #undoCounts = new Map()
  #pruned = new Set()
  #summary

  /** True if anything changed. */
  async refresh() {
    let graph = await run('dag', { after: this.#newest || undefined })
    if (graph.count !== this.#count + graph.added) {
      graph = await run('dag')
      this.#nodes = []
    }
    const summary = JSON.stringify([graph.newest, graph.count, graph.workspaces, graph.running, graph.sessions])
    if (summary === this.#summary) return false
    this.#summary = summary
    this.#newest = graph.newest
    this.#count = graph.count
    this.#nodes = [...graph.nodes.map((node) => ({ ...node, key: node.id })).reverse(), ...this.#nodes]
    for (const { session, timeline } of [...graph.nodes, ...graph.running]) if (timeline) conversations.set(session, timeline)
    for (const { id, timeline } of graph.sessions) conversations.set(id, timeline)
    this.workspaces = graph.workspaces
    this.sessions = graph.sessions
    this.#undoCounts = new Map(graph.sessions.flatMap(({ lineage }) => lineage.map((id, index) => [id, index + 1])))
    this.#pruned = new Set(graph.sessions.flatMap(({ pruned }) => pruned))
    this.entries = [...graph.workspaces.flatMap((workspace) => present(workspace, graph.running)), ...this.#nodes]
    this.#byKey = new Map(this.entries.map((entry) => [entry.key, entry]))
    return true
  }

  find(key) {
    return this.#byKey.get(key)
  }

  /** The turn within which a checkpoint was taken. */
  holderOf(id) {
    const number = (name) => Number(/^c(\d+)$/.exec(name)?.[1])
    return this.#nodes.findLast((node) => node.turn && number(node.base) <= number(id) && number(id) <= number(node.id))
  }

  /** The workspace in which to act on an entry. For an entry of a dropped fork, it is the main one. */
  workspaceOf(entry) {
    return this.workspaces.find(({ name }) => name === entry?.workspace) ?? this.workspaces[0]
  }

  /** What `undo N` takes this turn back. Undefined if its conversation no longer holds it. */
  undoCount(entry) {
    return this.#undoCounts.get(entry.turnId)
  }

  /** Whether a prune has removed the record that an undo or a revert of this turn would need. */
  isPruned(entry) {
    return this.#pruned.has(entry.turnId)
  }

  /** "reverted" or "partly-reverted", for as long as a revert keeps this turn's work out of the files. */
  revertMark(entry) {
    const found = this.workspaces.flatMap(({ reverted }) => reverted).find(({ turnId }) => turnId === entry.turnId)
    return found && (found.wholly ? 'reverted' : 'partly-reverted')
  }

  /** A restore in words, with its id. */
  nameOf({ id, result }) {
    return this.find(result) ? `${titleOf(this.find(result))} (${id})` : id
  }

  canUndoLast(session) {
    const turnId = this.sessions.find(({ id }) => id === session)?.lineage[0]
    return turnId !== undefined && !this.isPruned({ turnId })
  }

  isUndone(entry) {
    return entry.kind === 'turn-end' && !this.undoCount(entry) && this.workspaceOf(entry).name === entry.workspace
  }
}

function present(workspace, running) {
  const turns = running.filter((turn) => turn.workspace === workspace.name).reverse()
  // Of a fork, one wants to see all that adopting it would bring.
  const live = { kind: 'live', key: `live:${workspace.name}`, base: workspace.base ?? workspace.latest, path: workspace.path }
  const chain = [live, ...turns.map((turn) => ({ ...turn, kind: 'running', key: `turn:${turn.turnId}`, time: turn.began }))]
  const { name, branch, node } = workspace
  return chain.map((entry, index) => ({ ...entry, workspace: name, branch, parent: chain[index + 1]?.key ?? node }))
}

export function titleOf(entry) {
  if (entry.kind === 'call') return entry.summary || entry.tool
  if (entry.kind === 'live') return entry.workspace === 'main' ? t('live') : t('live.fork', entry.workspace)
  if (entry.turn) return entry.prompt.trim() || t('turn', entry.turn)
  if (entry.label) return entry.label
  const kind = hasPhrase(`kind.${entry.kind}`) ? t(`kind.${entry.kind}`) : entry.kind
  return entry.restore ? restoreTitle(entry.kind, kind, entry.restore) : kind
}

function restoreTitle(command, kind, { turns, partial, session, checkpoint, branch, reverses }) {
  if (turns.length) {
    const which = turns.length > 1 ? t('turn-range', turns[0], turns.at(-1)) : t('one-turn', turns[0])
    return t(partial ? 'restore.of-part' : 'restore.of-turns', kind, which, shortSession(session))
  }
  if (reverses) return t('restore.of-restore', kind, reverses)
  if (command === 'adopt' && branch) return t('restore.adopted', branch)
  return ['rewind', 'restore', 'restore-files', 'fork'].includes(command) ? t('went-to', kind, checkpoint) : kind
}
