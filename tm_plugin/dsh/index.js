// tmfs inside DSH. It reports turns and tool calls, and forwards /tm-*; the orchestrator decides everything.
import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { resolve } from 'node:path'

import { runTmfs } from './link.js'
import { servePage } from './page.js'
import { Sessions } from './sessions.js'
import { hasTurns } from './sidebar.js'

export const name = 'tmfs'

// Every other tool gets a checkpoint, since one that tmfs has not heard of may write.
const READ_ONLY = new Set([
  'read', 'read_image', 'grep', 'glob', 'web_search', 'web_fetch', 'skill', 'todo_write', 'ask_user_question',
  'job_list', 'job_output', 'get_goal', 'create_goal', 'update_goal', 'list_subagent_models', 'working_directory',
])
const OUTCOMES = { completed: 'success', aborted: 'aborted', interrupted: 'aborted' }
const LONGEST_TEXT = 2000

export async function apply(ctx, config) {
  const { tmfs = ['tmfs'], loadedFile, project, ...settings } = { ...config, ...JSON.parse(process.env.TMFS_LAUNCH ?? '{}') }
  delete process.env.TMFS_LAUNCH
  const { commands } = await runTmfs(tmfs, ['agent-commands'])
  const sessions = new Sessions(ctx, { tmfs, settings })
  const enclosingCall = new AsyncLocalStorage()
  const stamps = new Map()
  const callKey = (exec) => `${exec.agent?.id} ${exec.callId}`
  const warn = (error) => console.error(`tmfs: ${error.message}`)

  ctx.effect(() => () => sessions.close())

  ctx.on('agent/created', ({ agent }) => {
    if (agent.session.header.origin === 'subagent') sessions.of(agent).spawnedBy = enclosingCall.getStore()
  })

  ctx.on('agent/pre-step', async ({ agent, step, messages }, next) => {
    if (step !== 1) return next()
    let notices
    try {
      notices = await sessions.of(agent).link.unlessStopped(beginTurn(agent, messages))
    } catch (error) {
      if (error.code !== 'SESSION_REPLACED') throw new Error(`tmfs could not take a checkpoint, so this turn did not run. ${error.message}`)
      // The end of a job or a subagent can wake a replaced session, and that is nobody's mistake.
      if (messages.some(isTyped)) throw error
      return { kind: 'reject' }
    }
    const decision = await next()
    if (notices.length === 0 || !decision.messages) return decision
    const content = [{ type: 'text', text: notices.join('\n\n') }]
    const notice = { id: randomUUID(), role: 'user', content, source: { kind: name } }
    return { ...decision, messages: [...decision.messages, notice] }
  })

  async function beginTurn(agent, messages) {
    const state = sessions.of(agent)
    const parent = await sessions.parentOf(state)
    if (parent) {
      state.turn = parent.turn
      return []
    }
    if (!(await state.link.open()).place.autoSnapshot) return []
    await sessions.settled()
    const typed = messages.filter(isTyped)
    const prompt = textOf((typed.length ? typed : messages).flatMap(({ content }) => content))
    const { turn, notices } = await state.link.insist('begin_turn', { session: sessions.describe(agent), prompt })
    Object.assign(state, { turn, open: true, question: typed.at(-1)?.id, answer: undefined })
    sessions.news.report(agent.id)
    return [...notices, ...(state.notices?.splice(0) ?? [])]
  }

  ctx.on('session/event', (session, { type, seq, data }) => {
    const state = sessions.find(session.id)
    if (!state?.open) return
    if (type === 'assistant/message') state.answer = data.message?.id
    if (type !== 'turn/end') return
    state.open = false
    const outcome = OUTCOMES[data.reason?.kind] ?? 'failed'
    const error = data.reason?.error?.message
    const { turn, question, answer } = state
    const ending = { turn, outcome, anchor: seq, error, question, answer }
    const ended = sessions.settled().then(() => state.link.insist('end_turn', ending))
    const tell = (message) => {
      warn({ message })
      sessions.news.report(session.id, { kind: 'error', text: `tmfs: ${message}` })
    }
    sessions.closing(ended.then((reply) => reply.warning && tell(reply.warning), ({ message }) => tell(message)))
  })

  ctx.on('tools/execute', async (exec, next) => {
    if (READ_ONLY.has(exec.name) || !exec.agent) return next()
    const { link, turn, spawnedBy } = sessions.of(exec.agent)
    if (!(await link.open()).place.autoSnapshot) return next()
    const { command, code, file_path, path, description } = exec.arguments ?? {}
    const target = file_path ?? path
    const call = {
      name: exec.callId,
      tool: exec.name,
      summary: String(target ?? command ?? code ?? description ?? '').slice(0, LONGEST_TEXT),
      targets: typeof target === 'string' ? [resolve(sessions.cwdOf(exec.agent), target)] : [],
      worker: exec.agent.id,
      parent: exec.rootCallId && exec.rootCallId !== exec.callId ? exec.rootCallId : spawnedBy,
    }
    await sessions.settled()
    const stamp = await link.insist('begin_call', { turn, call }).catch((error) => {
      throw new Error(`tmfs could not take a checkpoint, so this tool did not run. ${error.message}`)
    })
    stamps.set(callKey(exec), stamp)
    let result
    try {
      result = await enclosingCall.run(exec.callId, next)
      if (result.value?.jobId !== undefined) sessions.jobs.set(stamp, { id: result.value.jobId, owner: exec.agent.id })
      return result
    } finally {
      stamps.delete(callKey(exec))
      sessions.closing(link.insist('end_call', { stamp, ...endingOf(result) }).catch(warn))
    }
  })

  ctx.inject(['shellEnv'], (scope) => {
    scope.shellEnv.register({
      name,
      variables: { DSH_TM_CALL: { description: 'Tells tmfs which tool call a process belongs to.' } },
      resolve: (exec) => (stamps.has(callKey(exec)) ? { DSH_TM_CALL: stamps.get(callKey(exec)) } : {}),
    })
  })

  ctx.inject(['commands'], (scope) => {
    for (const command of commands) {
      scope.commands.register({
        name: `tm-${command.name}`,
        description: command.summary,
        ...(command.usage && { input: { hint: command.usage } }),
        handler: async ({ agent, rawInput }) => {
          const result = await sessions.runCommand(agent, command.name, rawInput, { logged: true }).then(
            ({ text }) => ({ kind: 'success', text }),
            (error) => ({ kind: 'error', text: `${error.code ?? error.name}: ${error.message}` }),
          )
          // DSH shows no commands in a session without turns.
          sessions.news.report(agent.id, hasTurns(agent) ? undefined : { ...result, name: `tm-${command.name}` })
          return result
        },
      })
    }
  })

  ctx.inject(['connection', 'sessionController', 'workspaceRegistry'], (scope) => servePage(scope, sessions, commands, project))

  // DSH's agent loop is made to depend on this service, so no turn runs unless everything above is in place.
  ctx.provide(name, {})
  if (loadedFile) writeFileSync(loadedFile, '')
}

function isTyped({ source }) {
  return source?.kind === 'user'
}

function textOf(blocks) {
  return blocks.filter(({ type }) => type === 'text').map(({ text }) => text).join('\n').slice(0, LONGEST_TEXT)
}

function endingOf(result) {
  if (!result) return { outcome: 'aborted' }
  if (result.isError) return { outcome: 'failed', error: String(result.error?.message).slice(0, LONGEST_TEXT) }
  const { exitCode, timedOut, stderr, stdout, jobId } = result.value ?? {}
  if (!exitCode && !timedOut) return { outcome: 'success', background: jobId !== undefined }
  // DSH does not count a failed shell command as an error.
  const cause = timedOut ? 'timed out' : `exit status ${exitCode}`
  const output = stderr?.text || stdout?.text || ''
  // Only whole lines are kept, since the end of a secret no longer looks like one.
  const tail = output.length > LONGEST_TEXT / 2 ? output.slice(-LONGEST_TEXT / 2).replace(/^.*\n?/, '') : output
  return { outcome: 'failed', error: `${cause}: ${tail}`.replace(/: $/, '') }
}
