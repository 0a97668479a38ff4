// Talking to the orchestrator.

const RETRY_MS = 2000
// An agent at work makes many changes a second, and the page need not follow each.
const SETTLE_MS = 150

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message)
    this.code = code
  }
}

/**
 * Moves the token from the address, where it could be seen or shared, to storage. New tabs start with the latest one.
 * Each tab then keeps its own, so that it never turns into another project that takes over the port.
 */
function takeToken() {
  const url = new URL(location)
  if (url.searchParams.has('token')) {
    localStorage.setItem('token', url.searchParams.get('token'))
    sessionStorage.removeItem('accepted-token')
    url.searchParams.delete('token')
    history.replaceState(null, '', url)
  }
  return sessionStorage.getItem('accepted-token') ?? localStorage.getItem('token')
}
const token = takeToken()

async function request(route, { headers, ...options } = {}) {
  let reply
  try {
    const authorization = `Bearer ${encodeURIComponent(token)}`
    reply = await (await fetch(`/api/${route}`, { headers: { authorization, ...headers }, ...options })).json()
  } catch (error) {
    throw new Refusal({ code: 'OFFLINE', message: error.message })
  }
  if (reply.error?.code === 'UNAUTHORIZED' && sessionStorage.getItem('accepted-token')) throw new Refusal({ code: 'OTHER_PROJECT' })
  if (reply.error?.code) throw new Refusal(reply.error)
  sessionStorage.setItem('accepted-token', token)
  return reply
}

/** Runs a command that changes nothing. */
export const run = (command, fields = {}, headers = {}) => request(command, { method: 'POST', body: JSON.stringify(fields), headers })

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

/** Runs a command that changes something, at most once. If its reply is lost, calls `onLost` and asks until it knows. */
export async function runOnce(command, fields, onLost) {
  const key = crypto.randomUUID()
  try {
    return await run(command, fields, { 'idempotency-key': key })
  } catch (error) {
    if (error.code !== 'OFFLINE') throw error
  }
  onLost()
  for (;;) {
    try {
      return await request(`outcome?key=${key}`)
    } catch (error) {
      if (error.code === 'OTHER_PROJECT') throw new Refusal({ code: 'REQUEST_NOT_FOUND' })
      if (error.code !== 'OFFLINE') throw error
    }
    await pause(RETRY_MS)
  }
}

const next = (event) => new Promise((resolve) => document.addEventListener(event, resolve, { once: true }))

/** Calls `refresh` now and whenever the history may have changed, and `report` with a failure or null. */
export async function follow(refresh, report) {
  for (let known = ''; ; ) {
    // A browser has six connections for a host, so a hidden tab gives up its own.
    const hidden = new AbortController()
    const giveUp = () => document.hidden && hidden.abort()
    document.addEventListener('visibilitychange', giveUp)
    try {
      const { revision } = await request(`activity?revision=${known}`, { signal: hidden.signal })
      if (revision !== known) await refresh()
      known = revision
      report(null)
      await pause(SETTLE_MS)
    } catch (error) {
      known = ''
      if (!hidden.signal.aborted) {
        report(error)
        await pause(RETRY_MS)
      }
    }
    document.removeEventListener('visibilitychange', giveUp)
    if (document.hidden) await next('visibilitychange')
  }
}

/** Gives a function that passes on the outcome of its latest promise only, so a slow answer never replaces a newer one. */
export function latestOnly() {
  let latest
  return async (promise, use, fail) => {
    latest = promise
    try {
      const value = await promise
      if (latest === promise) use(value)
    } catch (error) {
      if (latest === promise) fail(error)
    }
  }
}
