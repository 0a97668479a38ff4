// The connection to one workspace's orchestrator: JSON lines, with requests going both ways.
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { connect } from 'node:net'
import { createInterface } from 'node:readline'

export class TmfsError extends Error {
  constructor({ code, message }) {
    super(message)
    this.code = code
  }
}

// Encryption keys, taken out of the environment that the agent's tools inherit.
const keys = {}

/** Run the `tmfs` program and return its JSON. */
export function runTmfs([program, ...leading], words) {
  return new Promise((resolve, reject) => {
    execFile(program, [...leading, '--json', ...words], { cwd: '/', env: { ...process.env, ...keys } }, (failure, stdout, stderr) => {
      try {
        const reply = JSON.parse(stdout)
        reply.error ? reject(new TmfsError(reply.error)) : resolve(reply)
      } catch {
        reject(new TmfsError({ code: 'START_FAILED', message: `tmfs did not run: ${stderr || failure?.message}` }))
      }
    })
  })
}

/** Track `cwd`, with the plugin's settings, and return where its orchestrator is. */
export async function attach(tmfs, cwd, settings) {
  const place = await runTmfs(tmfs, ['-C', cwd, 'attach-plugin', JSON.stringify(settings)])
  for (const name of place.keyVariables.filter((name) => name in process.env)) {
    keys[name] = process.env[name]
    delete process.env[name]
  }
  return place
}

export class Link {
  #attach
  #host
  #opening
  #pending = new Map()
  #serial = 0

  /** `host` answers the orchestrator's requests, and hears `disconnected`. */
  constructor(attach, host) {
    this.#attach = attach
    this.#host = host
  }

  /** Mounts the workspace and starts its orchestrator if need be, also after either has died. */
  open() {
    this.#opening ??= this.#connect().catch((error) => {
      this.#opening = undefined
      throw error
    })
    return this.#opening
  }

  async #connect() {
    const place = await this.#attach()
    const socket = connect(place.socket)
    await once(socket, 'connect')
    socket.unref()
    socket.on('close', () => this.#lost())
    createInterface({ input: socket })
      .on('line', (line) => this.#receive(socket, JSON.parse(line)))
      .on('error', () => socket.destroy())
    return { socket, place }
  }

  async request(method, params) {
    const { socket, place } = await this.open()
    const id = ++this.#serial
    socket.ref()
    try {
      return await new Promise((resolve, reject) => {
        this.#pending.set(id, { resolve, reject })
        send(socket, { id, method, params, workspace: place.workspace })
      })
    } finally {
      this.#pending.delete(id)
      if (this.#pending.size === 0) socket.unref()
    }
  }

  /** For a request that is harmless to repeat: try once more if the orchestrator died under it. */
  async insist(method, params) {
    try {
      return await this.request(method, params)
    } catch (error) {
      if (error.code !== 'ORCHESTRATOR_LOST') throw error
      return this.request(method, params)
    }
  }

  async close() {
    const opened = await this.#opening?.catch(() => undefined)
    opened?.socket.end()
  }

  async #receive(socket, { id, method, params, result, error }) {
    if (method === undefined) {
      const waiting = this.#pending.get(id)
      return error ? waiting?.reject(new TmfsError(error)) : waiting?.resolve(result)
    }
    try {
      send(socket, { id, result: (await this.#host[method](params, this)) ?? null })
    } catch (failure) {
      const code = failure instanceof TmfsError ? failure.code : 'HOST_FAILED'
      send(socket, { id, error: { code, message: `DSH: ${failure.message}\nNothing was changed.` } })
    }
  }

  #lost() {
    this.#opening = undefined
    this.#host.disconnected(this)
    const message = 'The tmfs orchestrator stopped. Run /tm-status: it starts another.'
    for (const { reject } of this.#pending.values()) reject(new TmfsError({ code: 'ORCHESTRATOR_LOST', message }))
  }
}

function send(socket, message) {
  // Cutting a string can leave half a surrogate pair, which is no text.
  const wellFormed = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value)
  socket.write(JSON.stringify(message, wellFormed) + '\n')
}
