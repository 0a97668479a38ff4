// Notes the end of each turn in a file, since DSH's HTTP API returns before a turn does.
import { appendFileSync } from 'node:fs'

export function apply(ctx, { file }) {
  ctx.on('session/event', (session, { type, data }) => {
    if (type === 'turn/end') appendFileSync(file, JSON.stringify({ session: session.id, ...data }) + '\n')
  })
}
