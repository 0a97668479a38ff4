// The server side of client.js. These requests pass DSH's own authentication, and are not logged in any session.
import { agentOf } from './forking.js'
import { markReplaced, removeDroppedForks } from './sidebar.js'

/** `project` is the directory that `tmfs dsh` was started for, if it was. */
export async function servePage(ctx, sessions, commands, project) {
  // The first page to ask is sent to it, wherever that browser was last.
  let unopened = project && ctx.workspaceRegistry.create(project)

  const methods = {
    commands: () => commands.map(({ name }) => `tm-${name}`),

    news: ({ known }) => sessions.news.since(known),

    dismiss: ({ session }) => sessions.news.report(session),

    /** What to show above a session's composer. Asking also lets a terminal's restore reach this DSH. */
    async where({ session }) {
      const { agent } = await ctx.sessionController.resolveAgent(session)
      if (!agent) return {} // It is a subagent's, or another DSH has it open.
      const workspace = await unopened
      const open = workspace && workspace.path !== agent.session.header.cwd ? workspace.id : undefined
      unopened = undefined
      const { link } = sessions.of(agent)
      const tracked = await link.isTracked()
      const announcing = tracked && link.insist('announce', { session: sessions.describe(agent) })
      const { live } = tracked ? await link.unlessStopped(announcing) : { live: session }
      if (live !== session) await markReplaced(ctx, session)
      return { open, live, tracked, report: sessions.news.reportFor(session) }
    },

    run: async ({ session, name, line }) => sessions.runCommand(await agentOf(ctx, session), name, line, { logged: false }),
  }

  async function answer(request) {
    try {
      // Another site's form cannot send this type.
      if (request.headers.get('content-type') !== 'application/json') throw new Error('The request must be JSON.')
      const { method, ...params } = await request.json()
      if (!Object.hasOwn(methods, method)) throw new Error(`There is no method ${method}.`)
      return Response.json({ result: await methods[method](params) })
    } catch ({ code, message }) {
      return Response.json({ error: code ? `${code}: ${message}` : message })
    }
  }

  ctx.effect(() => ctx.connection.fetch.register({ path: '/api/tmfs', methods: ['POST'], requestBody: 'buffered', fetch: answer }))
  await removeDroppedForks(ctx)
}
