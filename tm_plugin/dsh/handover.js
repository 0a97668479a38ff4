// DSH ties background jobs and reminders to one session. These go on in the session that replaces it.

const WAIT_MS = 3_600_000
const LIVE = ['running', 'stopping']

/**
 * DSH cannot give a job another owner, so `heir` gets a job of its own that stands for each one of `left`.
 * `stopped` has the ids of those that the restore has ended. Returns each new id by the old one.
 */
export function handOverJobs(ctx, left, heir, stopped) {
  const jobs = ctx.get('jobs')
  const running = (jobs?.list(left) ?? []).filter(({ id, owner, status }) => owner && status === 'running' && !stopped.has(id))
  return new Map(running.map(({ id, kind, label, outputLimitBytes }) => {
    const read = (from) => {
      const { chunks, lossy } = jobs.readAt(id, from, left)
      return { text: chunks.map(({ text }) => text).join(''), nextOffset: jobs.get(id, left).output.total, lossy }
    }
    const run = () => ({ cancel: (reason) => void jobs.kill(id, left, reason), done: endOf(jobs, id, left) })
    return [id, jobs.start({ kind, label, outputLimitBytes, owner: heir, output: [{ read }], run })]
  }))
}

/** The end of a job that someone waits for does not wake its owner, which is the replaced session. */
async function endOf(jobs, id, owner) {
  let job
  do job = await jobs.wait(id, WAIT_MS, owner)
  while (LIVE.includes(job.status))
  return { status: job.status, detail: job.detail, result: jobs.read(id, owner).result }
}

/** Move the reminders of the agent `left` to `heir`, and delete those that the undone turns made. Returns the deleted. */
export async function handOverReminders(ctx, left, heir) {
  const schedule = ctx.get('schedule')
  const reminders = (await schedule?.list({ sessionId: left.id })) ?? []
  if (reminders.length === 0) return []
  const [before, after] = [left, heir].map(remindersMadeBy)
  const undone = reminders.filter(({ id }) => before.includes(id) && !after.includes(id))
  for (const { id } of undone) await schedule.delete({ sessionId: left.id, id })
  // The public `create` would give a reminder a new id, and start its interval again.
  await schedule.serialize(async () => {
    const tasks = (await schedule.getDomain()).table('tasks')
    for (const { id } of reminders) {
      if (tasks.get(id)) await tasks.put(id, { ...tasks.get(id), sessionId: heir.id })
    }
  })
  schedule.emitChanged()
  return undone
}

/** Return the results of a session's `schedule_create` calls as one text, which has the reminders' ids. */
function remindersMadeBy({ session }) {
  const events = session.snapshotEvents()
  const calls = events.filter(({ type, data }) => type === 'tool/call' && data.name === 'schedule_create')
  const results = events.filter(({ type }) => type === 'tool/result')
  return JSON.stringify(calls.flatMap(({ seq }) => results.filter(({ sourceEventSeqs }) => sourceEventSeqs?.includes(seq))))
}
