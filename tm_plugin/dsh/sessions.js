// What the plugin knows of each DSH session: its workspace, its turn, and whose subagent it is.
import { Host } from './host.js'
import { Link } from './link.js'
import { News } from './news.js'

/** The sessions that this DSH has loaded, and one link for each of their directories. */
export class Sessions {
  news = new News()
  // DSH's background jobs, by the stamp of the call that started each.
  jobs = new Map()
  #ctx
  #program
  #host
  #links = new Map()
  #states = new Map()
  #closing = new Set()

  /** `program` has the words that run `tmfs`, and the settings that the plugin gives it. */
  constructor(ctx, program) {
    this.#ctx = ctx
    this.#program = program
    this.#host = new Host(ctx, this)
  }

  of(agent) {
    if (!this.#states.has(agent.id)) {
      const { header } = agent.session
      const cwd = header.cwd ?? process.cwd()
      if (!this.#links.has(cwd)) this.#links.set(cwd, new Link(this.#program, cwd, this.#host))
      this.#states.set(agent.id, { header, link: this.#links.get(cwd) })
    }
    return this.#states.get(agent.id)
  }

  find(id) {
    return this.#states.get(id)
  }

  /** Return the session whose turn a subagent works for. A subagent in another workspace has turns of its own. */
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

  /** Return the `SessionInfo` of tmfs/protocol/requests.py. */
  describe(agent) {
    if (!agent.session.snapshotEvents) throw new Error('This DSH is too old: tmfs needs 0.1.5 or later.')
    const { id, parentSession } = agent.session.header
    const last = agent.session.snapshotEvents().findLast(({ type }) => type === 'turn/end')
    const host = this.#ctx.get('sessionController') ? 'fork' : 'hold'
    return { id, agent: 'dsh', parent: parentSession, turns: last?.data.turn ?? 0, anchor: last?.seq, host }
  }

  /** Run `/tm-<name> <line>`, and return its data and text. `logged` says whether DSH will log the text. */
  runCommand(agent, name, line, { logged }) {
    const { link } = this.of(agent)
    const params = { name, line, cwd: this.cwdOf(agent), session: this.describe(agent), logged }
    return link.unlessStopped(this.settled().then(() => link.request('slash', params)))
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
