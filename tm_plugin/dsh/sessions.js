// What the plugin knows of each DSH session: its workspace, its turn, and whose subagent it is.
import { Host } from './host.js'
import { Link } from './link.js'

export class Sessions {
  #ctx
  #attach
  #host
  #links = new Map()
  #states = new Map()
  #closing = new Set()

  constructor(ctx, attach) {
    this.#ctx = ctx
    this.#attach = attach
    this.#host = new Host(ctx, this)
  }

  of(agent) {
    if (!this.#states.has(agent.id)) {
      const { header } = agent.session
      const cwd = header.cwd ?? process.cwd()
      if (!this.#links.has(cwd)) this.#links.set(cwd, new Link(() => this.#attach(cwd), this.#host))
      this.#states.set(agent.id, { header, link: this.#links.get(cwd) })
    }
    return this.#states.get(agent.id)
  }

  find(id) {
    return this.#states.get(id)
  }

  headerOf(id) {
    return this.#states.get(id).header
  }

  /** The session whose work a subagent's counts as. One that works in another workspace has none. */
  async parentOf({ header, link }) {
    const parent = header.origin === 'subagent' ? this.#states.get(header.parentSession) : undefined
    if (parent?.turn === undefined) return undefined
    const [here, there] = await Promise.all([link.open(), parent.link.open()])
    return here.place.path === there.place.path ? parent : undefined
  }

  subagentsOf(ids) {
    const children = [...this.#states.values()]
      .filter(({ header }) => header.origin === 'subagent' && ids.includes(header.parentSession))
      .map(({ header }) => header.id)
    return children.length ? [...children, ...this.subagentsOf(children)] : []
  }

  /** The session as the orchestrator wants it described. */
  describe(agent) {
    const { id, parentSession } = agent.session.header
    const last = agent.session.snapshotEvents().findLast(({ type }) => type === 'turn/end')
    const host = this.#ctx.get('sessionController') ? 'fork' : 'hold'
    return { id, agent: 'dsh', parent: parentSession, turns: last?.data.turn ?? 0, anchor: last?.seq, host }
  }

  cwdOf(agent) {
    return this.#ctx.get('workingDirectory')?.get(agent.session) ?? agent.session.header.cwd ?? process.cwd()
  }

  /** DSH does not wait for the end of a call or a turn to be recorded, so whatever comes next does. */
  closing(promise) {
    this.#closing.add(promise)
    promise.finally(() => this.#closing.delete(promise))
  }

  settled() {
    return Promise.all(this.#closing)
  }

  async close() {
    await this.settled()
    await Promise.all([...this.#links.values()].map((link) => link.close()))
  }
}
