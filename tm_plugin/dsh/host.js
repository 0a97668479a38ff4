// What the orchestrator may ask of DSH, or tell it. tmfs/daemon/agent_link.py is the other side.
import { agentOf, forkSession } from './forking.js'
import { handOverJobs, handOverReminders } from './handover.js'
import { TmfsError } from './link.js'
import { markReplaced, removeDroppedForks } from './sidebar.js'

const JOB_STOP_MS = 10_000

/** Each public method but `disconnected` is a request of the orchestrator's. */
export class Host {
  #ctx
  #sessions
  #holds = new Map()
  #serial = 0
  #stoppedJobs = new Set()

  constructor(ctx, sessions) {
    this.#ctx = ctx
    this.#sessions = sessions
  }

  /** Keep these sessions from starting a turn until `release`. */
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
    this.#sessions.news.announce() // An open page then connects again, if the workspace is still tracked.
  }

  async fork(request) {
    const child = await forkSession(this.#ctx, request)
    this.#sessions.of(child)
    return child.id
  }

  /** The jobs of these calls are about to be stopped. DSH starts a turn when a job ends, unless someone waits for it. */
  expect_stopped({ stamps }) {
    const jobs = this.#ctx.get('jobs')
    for (const { id, owner } of stamps.flatMap((stamp) => this.#sessions.jobs.get(stamp) ?? [])) {
      this.#stoppedJobs.add(id)
      if (jobs.list(owner).some((job) => job.id === id)) void jobs.wait(id, JOB_STOP_MS, owner)
    }
  }

  /** A command has finished, and the conversation of `left` goes on in `session`. */
  async moved({ left, session, replaced, text }) {
    const failed = ({ message }) => [`Jobs or reminders may have stayed in the replaced session, so make them again here: ${message}`]
    const handing = replaced ? this.#handOver(left, session).catch(failed) : Promise.resolve([])
    this.#sessions.closing(handing)
    const lines = [text.replace(` Continue in ${session}`, '').trimEnd(), ...(await handing)]
    this.#sessions.news.report(session, { text: lines.join('\n') })
    this.#sessions.news.announce({ left, session })
    if (replaced) await markReplaced(this.#ctx, left)
  }

  /** Returns what the user should know of it. */
  async #handOver(left, session) {
    const heir = await agentOf(this.#ctx, session)
    const ids = handOverJobs(this.#ctx, left, session, this.#stoppedJobs)
    for (const [stamp, { id }] of this.#sessions.jobs) {
      if (ids.has(id)) this.#sessions.jobs.set(stamp, { id: ids.get(id), owner: session })
    }
    this.#sessions.of(heir).notices = [...ids].map(([old, id]) => `The background job ${old} is now called ${id}.`)
    const deleted = await handOverReminders(this.#ctx, await agentOf(this.#ctx, left), heir)
    return deleted.map(({ title }) => `Deleted the reminder "${title}" of an undone turn. A redo does not make it again.`)
  }

  /** Show news above a session's composer. */
  show({ session, text }) {
    this.#sessions.news.report(session, { text })
  }

  forks_dropped() {
    return removeDroppedForks(this.#ctx)
  }
}
