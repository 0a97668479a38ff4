// What the orchestrator may ask of DSH: to keep sessions idle during a restore, and to fork one.
import { randomUUID } from 'node:crypto'
import { TmfsError } from './link.js'

export class Host {
  #ctx
  #sessions
  #holds = new Map()
  #serial = 0

  constructor(ctx, sessions) {
    this.#ctx = ctx
    this.#sessions = sessions
  }

  async hold({ sessions }, link) {
    const agents = this.#ctx.get('agents')
    const { promise: released, resolve: release } = Promise.withResolvers()
    const token = ++this.#serial
    this.#holds.set(token, { release, link })
    try {
      for (const id of [...sessions, ...this.#sessions.subagentsOf(sessions)]) {
        agents.get(id)?.runMaintenance(() => released)
      }
    } catch {
      this.release({ token })
      const message = 'This session, or one of its subagents, is still working. Wait for it or stop it, and try again.'
      throw new TmfsError({ code: 'SESSION_BUSY', message })
    }
    await this.#sessions.settled()
    return token
  }

  release({ token }) {
    this.#holds.get(token)?.release()
    this.#holds.delete(token)
  }

  disconnected(link) {
    for (const [token, hold] of this.#holds) if (hold.link === link) this.release({ token })
  }

  /** A new session with the log of `session` up to `anchor`; with no anchor, an empty one set up as `like` is. */
  async fork({ session, anchor, like, cwd }) {
    const controller = this.#ctx.get('sessionController')
    const agents = this.#ctx.get('agents')
    const { sessionId } = cwd
      ? await this.#forkInto(cwd, session, anchor, like)
      : anchor === null
        ? await controller.create(this.#placeOf(like))
        : await controller.fork({ sessionId: session, atSeq: anchor })
    const child = agents.get(sessionId)
    child.inbox.clear() // or the undone prompt runs again
    this.#sessions.of(child)
    return sessionId
  }

  /** DSH's own fork stays in the parent's directory, so this builds the session from its parts. */
  async #forkInto(cwd, session, anchor, like) {
    const need = (name) => {
      const service = this.#ctx.get(name)
      if (!service) throw new Error(`this profile has no ${name}, so it cannot open a session in another directory`)
      return service
    }
    const [registry, presets, models] = ['workspaceRegistry', 'agentPresets', 'agentDefaultModel'].map(need)
    const { agentPreset } = this.#sessions.headerOf(like)
    const seed = anchor === null ? [] : (await need('sessionController').inspect(session)).events.slice(0, anchor + 1)
    const { provider, model } = models.currentSelection()
    const sessionId = `session-${randomUUID()}`
    const workspace = await registry.create(cwd)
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
      await this.#ctx.get('workingDirectory')?.set(need('agents').get(sessionId), workspace.path)
    } catch (error) {
      await registry.delete(workspace.id)
      throw error
    }
    return { sessionId }
  }

  #placeOf(id) {
    const { cwd, agentPreset } = this.#sessions.headerOf(id)
    const workspace = this.#ctx.get('workspaceRegistry')?.list().find(({ sessionIds }) => sessionIds.includes(id))
    return { ...(workspace ? { workspaceId: workspace.id } : { cwd }), ...(agentPreset && { agentPreset }) }
  }
}
