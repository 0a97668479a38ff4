// tmfs in DSH's web page. DSH serves this as one classic script, so it cannot import. page.js is its server side.
window.__ModuleLoader__.load({
  id: 'tmfs',
  factory: (require) => {
    const { createElement: h, Fragment, useEffect, useRef, useState, useSyncExternalStore } = require('react')

    const TURNS_SHOWN = 50
    const RETRY_MS = 1000
    // The ways past a conflict, each with the flag by which a refusal names it.
    const MODES = { safe: '--safe', preserve: '--preserve-hand-edits', merge: '--merge', force: '--force' }
    const PHRASES = {
      timeline: ['Timeline', '时间线'],
      turn: ['Turn {}', '第 {} 轮'],
      file: ['1 file', '1 个文件'],
      files: ['{} files', '{} 个文件'],
      running: ['running', '进行中'],
      failed: ['failed', '失败'],
      aborted: ['stopped', '已中止'],
      wholly: ['reverted', '已移除'],
      partly: ['partly reverted', '已部分移除'],
      noTurns: ['This session has no turns yet.', '此会话还没有任何轮次。'],
      loading: ['Loading…', '正在加载…'],
      undo: ['Undo', '撤销'],
      undoHint: ['Take back this turn and those after it', '撤销这一轮及之后的轮次'],
      undoTitle: ['Undo back to before turn {}', '撤销到第 {} 轮之前'],
      rewind: ['Rewind', '回退'],
      rewindHere: ['Rewind to here', '回退到这里'],
      rewindTitle: ['Rewind to {}', '回退到 {}'],
      afterTurn: ['Rewind to the end of turn {}', '回退到第 {} 轮结束时'],
      redo: ['Redo', '重做'],
      redoTitle: ['Take back the last restore', '收回上一次恢复'],
      safe: ['Refuse to overwrite others’ changes', '不覆盖他人的更改'],
      preserve: ['Leave those files', '保留这些文件'],
      merge: ['Merge them', '合并'],
      force: ['Overwrite them', '覆盖'],
      pruned: ['The checkpoint of this answer has been pruned.', '这条回答的检查点已被清理。'],
      replaced: ['A restore replaced this session. Some of its turns may no longer be in the files.', '此会话已被一次恢复取代，其中的部分轮次可能已不在文件中。'],
      replacedComposer: ['This session was replaced', '此会话已被取代'],
      goLive: ['Go to the live session', '前往当前会话'],
      dismiss: ['Dismiss', '知道了'],
      cancel: ['Cancel', '取消'],
      close: ['Close', '关闭'],
    }
    const STYLE = `
      .tmfs-button { display: inline-flex; flex: none; align-items: center; gap: 5px; height: 28px; padding: 0 8px; border: 0; border-radius: 8px; background: none; color: var(--dsw-alias-label-secondary); font: inherit; font-size: 13px; white-space: nowrap; cursor: pointer }
      .tmfs-button:hover:enabled { background-color: var(--dsw-alias-interactive-bg-hover) }
      .tmfs-button:disabled { opacity: .4; cursor: default }
      .tmfs-button.tmfs-primary, .tmfs-button.tmfs-primary:hover:enabled { padding: 0 14px; background: var(--dsw-alias-label-primary); color: var(--dsw-alias-bg-base) }
      .tmfs-button svg { width: 16px; height: 16px; fill: none; stroke: currentColor; stroke-width: 1.2; stroke-linecap: round; stroke-linejoin: round }
      .tmfs-dialog { width: min(760px, 92vw); margin: auto; padding: 18px 20px; box-sizing: border-box; border: 1px solid var(--dsw-alias-border-l2); border-radius: 16px; background: var(--dsw-alias-bg-layer-1, Canvas); color: var(--dsw-alias-label-primary); font-size: 13px; line-height: 1.5; white-space: normal; text-align: start }
      .tmfs-dialog::backdrop { background: #0007 }
      .tmfs-dialog h2 { margin: 0 0 12px; font-size: 16px; font-weight: 600 }
      .tmfs-dialog footer { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 12px; margin-top: 14px }
      .tmfs-dialog label { display: inline-flex; align-items: center; gap: 4px; cursor: pointer }
      .tmfs-dialog input { margin: 0 }
      .tmfs-dock { box-sizing: border-box; width: calc(100% - 2 * var(--dsh-composer-side-clearance, 0px)); max-width: var(--dsh-composer-card-max-width); margin: 0 auto; font-size: 13px }
      .tmfs-dock > .tmfs-output { max-height: 30vh; background: var(--dsw-alias-bg-base) }
      .tmfs-dock > footer { display: flex; margin-top: 2px }
      .tmfs-banner { display: flex; flex-wrap: wrap; align-items: center; gap: 8px 12px; padding: 10px 12px; border: 1px solid var(--dsw-alias-border-l2); border-radius: 10px; background: var(--dsw-alias-bg-base); color: var(--dsw-alias-label-primary) }
      .tmfs-banner .tmfs-grow { min-width: 60% }
      [data-tmfs=tm-tree] .tmfs-output { line-height: 1.25; white-space: pre }
      .tmfs-grow { flex: 1; min-width: 0 }
      .tmfs-turns { max-height: 60vh; margin: 0; padding: 0; overflow: auto; list-style: none }
      .tmfs-turns li { display: flex; align-items: center; gap: 4px; padding: 7px 0; border-top: 1px solid var(--dsw-alias-border-l2) }
      .tmfs-turns li div div { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
      .tmfs-output { max-height: min(460px, 56vh); margin: 0; padding: 10px 12px; overflow: auto; border: 1px solid var(--dsw-alias-border-l2); border-radius: 10px; color: var(--dsw-alias-label-primary); font: 12px/1.55 ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace; white-space: pre-wrap; overflow-wrap: anywhere }
      .tmfs-output > div { padding-inline-start: 4ch; text-indent: -4ch }
      .tmfs-output button { padding: 0; border: 0; background: none; color: var(--dsw-alias-state-business-primary); font: inherit; cursor: pointer }
      .tmfs-output button:hover { text-decoration: underline }
      .tmfs-output.tmfs-bad { margin-bottom: 8px }
      .tmfs-caption { margin: 8px 0 4px; font-size: 13px }
      .tmfs-dim { color: var(--dsw-alias-label-tertiary) }
      .tmfs-good { color: color-mix(in srgb, var(--dsw-alias-state-success-primary) 75%, var(--dsw-alias-label-primary)) }
      .tmfs-bad { color: var(--dsw-alias-state-error-primary) }
      .tmfs-strong { font-weight: 600 }`

    const t = (key, value) => PHRASES[key][document.documentElement.lang.startsWith('zh') ? 1 : 0].replace('{}', value)
    const button = (label, onClick, more) => h('button', { type: 'button', className: 'tmfs-button', onClick, ...more }, label)
    const primary = (label, onClick, more) => button(label, onClick, { className: 'tmfs-button tmfs-primary', ...more })
    const clock = () => h('svg', { viewBox: '0 0 16 16', 'aria-hidden': true }, h('path', { d: 'M2.5 2.5V6H6M2.8 6a5.5 5.5 0 1 1 .3 4.5M8 5.2V8l2 1.3' }))
    const problem = (text) => text && h('pre', { className: 'tmfs-output tmfs-bad', role: 'alert' }, text)
    const waiting = () => h('p', { className: 'tmfs-dim' }, t('loading'))
    const gap = () => h('span', { className: 'tmfs-grow' })

    /** Choose each line's colour. Inside a hunk only the first character counts, since a file's own line can say anything. */
    function tonesOf(lines) {
      let part = 'summary'
      return lines.map((line, index) => {
        if (line.startsWith('diff --git ')) part = 'header'
        else if (part === 'header' && line.startsWith('@@')) part = 'hunks'
        if (part === 'hunks') return { '+': 'good', '-': 'bad', '@': 'dim' }[line[0]]
        if (part === 'header') return /^(diff --git |--- |\+\+\+ )/.test(line) ? 'strong' : 'dim'
        if (index === 0) return 'strong'
        return /^ {2}added /.test(line) ? 'good' : /^( {2}deleted |Conflicts:)|\((failed|aborted)\)/.test(line) ? 'bad' : undefined
      })
    }

    /** A command's text, coloured. With `pick`, the first checkpoint id of each line is a button. */
    function Output({ text, pick }) {
      const lines = text.split('\n')
      const tones = tonesOf(lines)
      const line = (content, index) => {
        const [, before, id, after] = (pick && index > 0 && /^(\W*)(c\d+)\b(.*)/.exec(content)) || []
        const link = id && h('button', { type: 'button', title: t('rewindHere'), onClick: () => pick(id) }, id)
        return h('div', { key: index, className: tones[index] && `tmfs-${tones[index]}` }, ...(id ? [before, link, after] : [content || ' ']))
      }
      return h('div', { className: 'tmfs-output', tabIndex: 0 }, lines.map(line))
    }

    function Dialog({ title, close, children }) {
      const element = useRef()
      useEffect(() => element.current.showModal(), [])
      return h('dialog', { ref: element, className: 'tmfs-dialog', 'aria-label': title, onClose: close }, h('h2', null, title), children)
    }

    function apply(ctx) {
      // The session that is on the screen, or was last.
      let shown
      let revision
      // Settles when the composer has finished with a command. If the page leaves before that, the command stays in it.
      let submission
      const listeners = new Set()
      const subscribe = (listener) => (listeners.add(listener), () => listeners.delete(listener))

      /** Call a method of page.js. Unlike a /tm-* command, this leaves nothing in the session's log. */
      async function ask(method, request = {}, signal) {
        const body = JSON.stringify({ method, ...request })
        const response = await fetch('api/tmfs', { method: 'POST', headers: { 'content-type': 'application/json' }, body, signal })
        if (!response.ok) throw new Error(`DSH answered with status ${response.status}. Reload the page.`)
        const { result, error } = await response.json()
        if (error) throw new Error(error)
        return result
      }

      /** Go wherever the shown conversation moves, whether this page, a terminal or the dashboard moved it. */
      async function followNews(signal) {
        while (!signal.aborted) {
          try {
            const news = await ask('news', { known: revision }, signal)
            if (news.moves.length) await submission
            const target = news.moves.reduce((at, { left, session }) => (left === at ? session : at), shown)
            if (target !== shown) ctx.uiWorkspace.openSession((shown = target))
            revision = news.revision
            for (const listener of listeners) listener()
          } catch {
            // DSH is restarting or out of reach, which its own page reports.
            await new Promise((resolve) => setTimeout(resolve, RETRY_MS))
          }
        }
      }

      /** Ask, and again whenever the request or `attempt` changes. The outcome is `stale` until the new one is there. */
      function useAnswer(method, request, attempt) {
        const [outcome, setOutcome] = useState({})
        const key = JSON.stringify([request, attempt])
        useEffect(() => {
          let wanted = true
          ask(method, request)
            .catch(({ message }) => ({ error: message }))
            .then((answer) => wanted && setOutcome({ key, request, ...answer }))
          return () => { wanted = false }
        }, [key])
        return { ...outcome, stale: outcome.key !== key }
      }

      /** Preview `<command> <target>`, and on confirmation run exactly that plan. */
      function Confirm({ sessionId: session, command: name, target = '', title, close }) {
        const [mode, setMode] = useState()
        const [failure, setFailure] = useState({ attempt: 0 })
        const [busy, setBusy] = useState(false)
        const [result, setResult] = useState()
        const line = `${target} ${MODES[mode] ?? ''}`
        const preview = useAnswer('run', { session, name, line: `${line} --preview` }, failure.attempt)
        const { text, data, error } = preview.stale ? {} : preview
        const plan = !data?.refusal && data?.plan
        async function confirm() {
          setBusy(true)
          try {
            const done = await ask('run', { session, name, line: `${line} --plan ${plan}` })
            done.data.forked ? close() : setResult(done.text) // A new session shows the result itself.
          } catch ({ message }) {
            setFailure({ message, attempt: failure.attempt + 1 })
          }
          setBusy(false)
        }
        if (result) return h(Dialog, { title, close }, h(Output, { text: result }), h('footer', null, gap(), button(t('close'), close)))
        const choice = ([name, flag]) =>
          h('label', { key: name },
            h('input', { type: 'radio', name: 'tmfs-mode', checked: name === (mode ?? data?.mode), onChange: () => setMode(name) }),
            t(name), h('code', { className: 'tmfs-dim' }, flag))
        // The button stands for the line that says how to run the plan.
        const withoutOffer = (text) => text.split('\n').filter((line) => !plan || !line.includes(plan)).join('\n')
        return h(Dialog, { title, close },
          problem(error ?? failure.message),
          text ? h(Output, { text: withoutOffer(text) }) : !error && waiting(),
          (mode || data?.conflicts.length > 0) && h('footer', null, Object.entries(MODES).map(choice)),
          h('footer', null, gap(), button(t('cancel'), close), primary(t(name), confirm, { disabled: !plan || busy })))
      }

      const rewindTo = ({ turn, after }) => ({ command: 'rewind', target: after, title: t('afterTurn', turn) })

      function Timeline({ sessionId, close }) {
        const { data, error } = useAnswer('run', { session: sessionId, name: 'turns', line: `${TURNS_SHOWN}` })
        const [action, setAction] = useState()
        if (action) return h(Confirm, { ...action, sessionId, close })
        const row = (turn, index) => {
          const facts = [t('turn', turn.turn), t(turn.changed === 1 ? 'file' : 'files', turn.changed), turn.time && new Date(turn.time * 1000).toLocaleTimeString()]
          const undo = { command: 'undo', target: turn.undo, title: t('undoTitle', turn.turn) }
          return h('li', { key: index },
            h('div', { className: 'tmfs-grow' },
              h('div', { title: turn.prompt }, turn.prompt),
              h('div', { className: 'tmfs-dim' }, facts.filter(Boolean).join(' · '), ' ',
                turn.outcome !== 'success' && h('span', { className: 'tmfs-bad' }, t(turn.outcome)), ' ',
                turn.reverted && h('span', { className: 'tmfs-bad' }, t(turn.reverted)))),
            button(t('undo'), () => setAction(undo), { title: t('undoHint'), disabled: !turn.undo || turn.outcome === 'running' }),
            button(t('rewindHere'), () => setAction(rewindTo(turn)), { disabled: !turn.after }))
        }
        return h(Dialog, { title: t('timeline'), close },
          problem(error),
          data ? (data.turns.length ? h('ol', { className: 'tmfs-turns' }, data.turns.map(row)) : h('p', null, t('noTurns'))) : !error && waiting(),
          h('footer', null,
            button(t('redoTitle'), () => setAction({ command: 'redo', title: t('redoTitle') }), { disabled: !data }),
            gap(),
            button(t('close'), close)))
      }

      function RewindToMessage({ sessionId, messageId, close }) {
        const { data, error } = useAnswer('run', { session: sessionId, name: 'turns', line: `--message=${JSON.stringify(messageId)}` })
        const turn = data?.turns[0]
        if (turn?.after) return h(Confirm, { ...rewindTo(turn), sessionId, close })
        return h(Dialog, { title: t('rewindHere'), close },
          problem(turn ? t('pruned') : error) || waiting(),
          h('footer', null, gap(), button(t('close'), close)))
      }

      const opener = (View, phrase, labelled) => ({ sessionId, messageId }) => {
        const [open, setOpen] = useState(false)
        const label = h(Fragment, null, clock(), labelled && h('span', null, t(phrase)))
        return h(Fragment, null,
          button(label, () => setOpen(true), { title: t(phrase), 'aria-label': t(phrase) }),
          open && h(View, { sessionId, messageId, close: () => setOpen(false) }))
      }
      const TimelineButton = opener(Timeline, 'timeline', true)

      /** What a command printed, in full. */
      function Outcome({ sessionId, name, kind, text = '' }) {
        const [target, setTarget] = useState()
        const pick = ['tm-tree', 'tm-list'].includes(name) ? setTarget : undefined
        return h(Fragment, null,
          kind === 'error' ? problem(text) : h(Output, { text, pick }),
          target && h(Confirm, { sessionId, command: 'rewind', target, title: t('rewindTitle', target), close: () => setTarget() }))
      }

      function CommandView({ sessionId, node: { name, args, outcome } }) {
        if (name === 'tm-turns' && args?.endsWith('--page')) return null // The buttons of tmfs 0.1.0 logged these.
        return h('div', { 'data-tmfs': name },
          h('div', { className: 'tmfs-caption tmfs-dim' }, `/${name}${args ?? ''}`),
          outcome ? h(Outcome, { sessionId, name, ...outcome }) : waiting())
      }

      /** Above the composer: that this session was replaced, or the result that led to it. */
      function Dock({ sessionId, session, input }) {
        const where = useAnswer('where', { session: sessionId }, useSyncExternalStore(subscribe, () => revision))
        const { live, open, tracked, report, error } = where.request?.session === sessionId ? where : {}
        const empty = session.blank && !session.running
        const replaced = live && live !== sessionId
        useEffect(() => void (shown = sessionId), [sessionId])
        const submitting = input?.phase === 'submitting'
        useEffect(() => {
          if (!submitting) return
          let finish
          submission = new Promise((resolve) => (finish = resolve))
          return finish
        }, [submitting])
        useEffect(() => void (open && ctx.uiWorkspace.openWorkspace(open)), [open])
        useEffect(() => {
          if (!replaced) return
          ctx.conversation.blocks.set(sessionId, { reason: t('replacedComposer') })
          return () => ctx.conversation.blocks.set(sessionId, undefined)
        }, [sessionId, replaced])
        const dock = (...children) => h('section', { className: 'tmfs-dock', 'aria-label': 'tmfs' }, ...children)
        if (error) return dock(problem(`tmfs: ${error}`))
        if (replaced) {
          return dock(h('div', { className: 'tmfs-banner', role: 'status' },
            h('span', { className: 'tmfs-grow' }, t('replaced')),
            primary(t('goLive'), () => ctx.uiWorkspace.openSession(live))))
        }
        if (!report && !(empty && tracked)) return null
        return dock(
          report && h(Outcome, { sessionId, ...report }),
          // A session without turns has no header, where this button otherwise is.
          h('footer', null, empty && h(TimelineButton, { sessionId }), gap(), report && button(t('dismiss'), () => ask('dismiss', { session: sessionId }))))
      }

      const add = (name, options, view) => ctx.slots.inject(name, () => ctx.slots.register({ name, ...options }, view))
      add('conversation.session.header.actions', { id: 'tmfs' }, TimelineButton)
      add('conversation.chat.assistant-actions', { id: 'tmfs' }, opener(RewindToMessage, 'rewindHere', false))
      add('conversation.input.dock', { id: 'tmfs' }, Dock)
      ask('commands').then((names) => names.forEach((key) => add('conversation.chat.commandview', { key }, CommandView)))
      ctx.effect(() => {
        const style = document.head.appendChild(Object.assign(document.createElement('style'), { textContent: STYLE }))
        const following = new AbortController()
        followNews(following.signal)
        return () => {
          following.abort()
          style.remove()
        }
      })
    }

    return { inject: ['slots', 'uiWorkspace', 'conversation'], apply }
  },
})
