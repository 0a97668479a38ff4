// Making the session in which a conversation goes on after a restore or a fork.
import { randomUUID } from 'node:crypto'

// The user's choices that DSH keeps as the last event of a type in the session's log.
const CHOICES = ['permission/preset', 'sandbox/mode', 'approval/policy', 'plan/mode']
// A log with no event of that type means this. DSH writes the other types into every session.
const UNCHOSEN = { 'plan/mode': { active: false } }

/** Return a session's agent, which is resumed if DSH has not loaded it yet. */
export async function agentOf(ctx, id) {
  const { agent, error } = await ctx.get('sessionController').resolveAgent(id)
  if (error) throw error
  return agent
}

/**
 * Start a session with the log of `session` up to `anchor`, or an empty one if there is no anchor.
 * With `finish`, the log goes on to the end of the next turn, whose end tmfs never heard of.
 * It works in `cwd`, or else where `like` does, and it has the choices that the user has made in `like`.
 */
export async function forkSession(ctx, { session, anchor, finish, like, cwd }) {
  const controller = ctx.get('sessionController')
  const present = await agentOf(ctx, like)
  const source = anchor === null && !finish ? undefined : (await agentOf(ctx, session)).session
  const end = finish && source.snapshotEvents().find(({ type, seq }) => type === 'turn/end' && seq > (anchor ?? -1))
  const cut = end ? end.seq : anchor
  // In a fork, the turns from before the fork are in a session of the parent's directory.
  const elsewhere = cwd ?? (source && source.header.cwd !== present.session.header.cwd && present.session.header.cwd)
  const { sessionId } = elsewhere
    ? await forkInto(ctx, elsewhere, session, cut, present)
    : cut === null
      ? await controller.create(placeOf(ctx, present))
      : await controller.fork({ sessionId: session, atSeq: cut })
  const child = ctx.get('agents').get(sessionId)
  child.inbox.clear() // Otherwise the undone prompt would run again.
  carryChoices(ctx, present, child)
  return child
}

/** DSH's own fork stays in the parent's directory, so this builds the session from its parts. */
async function forkInto(ctx, cwd, session, cut, present) {
  const need = (name) => {
    const service = ctx.get(name)
    if (!service) throw new Error(`this profile has no ${name}, so it cannot open a session in another directory`)
    return service
  }
  const [registry, presets, models] = ['workspaceRegistry', 'agentPresets', 'agentDefaultModel'].map(need)
  const agentPreset = presetOf(ctx, present)
  const seed = cut === null ? [] : (await need('sessionController').inspect(session)).events.slice(0, cut + 1)
  const { provider, model } = models.currentSelection()
  const sessionId = `session-${randomUUID()}`
  const known = await registry.resolveByPath(cwd)
  const workspace = known ?? (await registry.create(cwd))
  try {
    await need('agents').create({
      sessionId,
      ...(seed.length && { seed, inheritedEventCount: seed.length }),
      meta: { cwd: workspace.path, agentPreset, ...(seed.length && { parentSession: session, isSeeded: true }) },
      agentOptions: { provider, model },
      setup: async (scope) => void (await presets.mount(scope, agentPreset)),
    })
    await workspace.attachSession(sessionId)
    // The log may replay a `cd` into the parent's tree.
    await ctx.get('workingDirectory')?.set(need('agents').get(sessionId), workspace.path)
  } catch (error) {
    if (!known) await registry.delete(workspace.id)
    throw error
  }
  return { sessionId }
}

function placeOf(ctx, agent) {
  const agentPreset = presetOf(ctx, agent)
  const workspace = ctx.get('workspaceRegistry')?.list().find(({ sessionIds }) => sessionIds.includes(agent.id))
  return { ...(workspace ? { workspaceId: workspace.id } : { cwd: agent.session.header.cwd }), ...(agentPreset && { agentPreset }) }
}

/** The header has the preset that a session was made with, but the user can choose another before its first turn. */
function presetOf(ctx, { session }) {
  return ctx.get('sessionProjections').stateOf(session, 'agentPreset') ?? session.header.agentPreset
}

/** The child's log ends in the past, so it has the permissions, model and name of that time. */
function carryChoices(ctx, present, child) {
  const last = ({ session }, wanted) => session.snapshotEvents().findLast(({ type }) => type === wanted)?.data ?? UNCHOSEN[wanted]
  for (const type of CHOICES) {
    const chosen = last(present, type)
    if (chosen && JSON.stringify(chosen) !== JSON.stringify(last(child, type))) child.session.append(type, chosen)
  }
  // The controller's public `selectModel` would also change the default for every new session.
  const { agents } = ctx.get('sessionController')
  agents.selectForNextRequest(child, { ...agents.selectionFor(present).current })
  const title = last(present, 'session/title')
  if (title?.source.kind === 'user') ctx.get('sessionTitle').rename(child.session, title.title)
}
