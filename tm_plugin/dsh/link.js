// The connection to one workspace's orchestrator: JSON lines, with requests going both ways.
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { connect } from 'node:net'
import { createInterface } from 'node:readline'

// This is CLIENT_PROTOCOL in tmfs/protocol/versions.py.
const PROTOCOL = 2
const CHECK_MS = 1000
// A debugger may stop a process for a moment, so it has to be found stopped this many times.
const CHECKS_WHILE_STOPPED = 2

/** A refusal or failure, with one of the codes in docs/errors.md. */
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
        process.stderr.write(stderr) // It says there when it has replaced an older release's processes.
        reply.error ? reject(new TmfsError(reply.error)) : resolve(reply)
      } catch {
        reject(new TmfsError({ code: 'START_FAILED', message: `tmfs did not run: ${stderr || failure?.message}` }))
      }
    })
  })
}

/** Requests to the orchestrator of one directory. It connects when first used, and again after a loss. */
export class Link {
  #tmfs
  #cwd
  #settings
  #host
  #opening
  #checking
  #greeting
  #pending = new Map()
  #serial = 0

  /** `host` answers the orchestrator's requests, and hears `disconnected`. */
  constructor({ tmfs, settings }, cwd, host) {
    this.#tmfs = tmfs
    this.#cwd = cwd
    this.#settings = settings
    this.#host = host
  }

  /** Tell whether tmfs is tracking the directory, without starting to. */
  async isTracked() {
    if (this.#opening) return true
    this.#checking ??= runTmfs(this.#tmfs, ['-C', this.#cwd, 'status']).finally(() => (this.#checking = undefined))
    return (await this.#checking).mode !== 'off'
  }

  /** Mount the workspace and start its orchestrator if need be, also after either has died. */
  open() {
    this.#opening ??= this.#connect().catch((error) => {
      this.#opening = undefined
      throw error
    })
    return this.#opening
  }

  async #connect() {
    const place = await runTmfs(this.#tmfs, ['-C', this.#cwd, 'attach-plugin', JSON.stringify(this.#settings)])
    for (const name of place.keyVariables.filter((name) => name in process.env)) {
      keys[name] = process.env[name]
      delete process.env[name]
    }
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
        send(socket, { id, protocol: PROTOCOL, method, params, workspace: place.workspace })
      })
    } finally {
      this.#pending.delete(id)
      if (this.#pending.size === 0) socket.unref()
    }
  }

  /** Send a request that is harmless to repeat, and try once more if the orchestrator died under it. */
  async insist(method, params) {
    try {
      return await this.request(method, params)
    } catch (error) {
      if (error.code !== 'ORCHESTRATOR_LOST') throw error
      return this.request(method, params)
    }
  }

  /** Wait for something that needs the orchestrator, but fail if that is found stopped. A busy one is waited for. */
  async unlessStopped(promise) {
    const stopped = Promise.withResolvers()
    let checks = 0
    const timer = setInterval(async () => {
      const { pid } = this.#greeting ?? {}
      const status = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '') // One that is gone closes its socket.
      checks = /\) [Tt] [^)]*$/.test(status) ? checks + 1 : 0
      if (checks < CHECKS_WHILE_STOPPED) return
      const message = `The tmfs orchestrator (pid ${pid}) is stopped. Let it go on with \`kill -CONT ${pid}\` in a terminal.`
      stopped.reject(new TmfsError({ code: 'ORCHESTRATOR_NOT_ANSWERING', message }))
    }, CHECK_MS)
    try {
      return await Promise.race([promise, stopped.promise])
    } finally {
      clearInterval(timer)
    }
  }

  async close() {
    const opened = await this.#opening?.catch(() => undefined)
    opened?.socket.end()
  }

  async #receive(socket, message) {
    const { id, method, params, result, error } = message
    if (message.version) {
      this.#greeting = message
    } else if (method === undefined) {
      const waiting = this.#pending.get(id)
      error ? waiting?.reject(new TmfsError(error)) : waiting?.resolve(result)
    } else {
      try {
        send(socket, { id, result: (await this.#host[method](params, this)) ?? null })
      } catch (failure) {
        if (id === undefined) return console.error(`tmfs: ${failure.message}`) // Nobody waits for the answer.
        const code = failure instanceof TmfsError ? failure.code : 'HOST_FAILED'
        send(socket, { id, error: { code, message: `DSH: ${failure.message}\nNothing was changed.` } })
      }
    }
  }

  #lost() {
    this.#opening = this.#greeting = undefined
    this.#host.disconnected(this)
    const message = 'The tmfs orchestrator stopped. Run /tm-status: it starts another.'
    for (const { reject } of this.#pending.values()) reject(new TmfsError({ code: 'ORCHESTRATOR_LOST', message }))
  }
}

function send(socket, message) {
  // Cutting a string can leave half a surrogate pair, which is not valid text.
  const wellFormed = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value)
  socket.write(JSON.stringify(message, wellFormed) + '\n')
}
