// What open pages have to hear of: conversations that moved, and results that no session's log shows.

// A browser or a proxy may give up on a request that stays silent for much longer.
const LONGEST_WAIT_MS = 25_000
const MOVES_KEPT = 100

/** It lives in memory only, so none of it reaches a session's log. */
export class News {
  #revision = 0
  #moves = []
  #reports = new Map()
  #next = Promise.withResolvers()

  /** Keep a command's outcome, to be shown above a session's composer. With no outcome, forget it. */
  report(session, outcome) {
    if (outcome) this.#reports.set(session, outcome)
    else if (!this.#reports.delete(session)) return
    this.announce()
  }

  reportFor(session) {
    return this.#reports.get(session)
  }

  /** Wake the pages, and tell them of a move if there was one. */
  announce(move) {
    this.#revision += 1
    if (move) this.#moves = [...this.#moves.slice(-MOVES_KEPT), { ...move, revision: this.#revision }]
    this.#next.resolve()
    this.#next = Promise.withResolvers()
  }

  /** Wait for anything newer than the revision `known`. A page that knows none is told the present one. */
  async since(known) {
    if (known === this.#revision) {
      await Promise.race([this.#next.promise, new Promise((resolve) => setTimeout(resolve, LONGEST_WAIT_MS).unref())])
    }
    return { revision: this.#revision, moves: this.#moves.filter(({ revision }) => revision > (known ?? Infinity)) }
  }
}
