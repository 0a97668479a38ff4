// tmfs in DSH's web page. DSH serves this one classic script, and every button runs a /tm-* command.
window.__ModuleLoader__.load({
  id: 'tmfs',
  factory: (require) => {
    const { createElement: h, Fragment, useEffect, useRef, useState } = require('react')

    const TURNS_SHOWN = 50
    const OPEN_VIEWS = ['tm-tree', 'tm-list', 'tm-preview', 'tm-turns', 'tm-diff']
    const MOVES_SESSION = new Set(['tm-undo', 'tm-redo', 'tm-rewind', 'tm-fork'])
    const PHRASES = {
      timeline: ['Timeline', '时间线'],
      turn: ['Turn {}', '第 {} 轮'],
      file: ['1 file', '1 个文件'],
      files: ['{} files', '{} 个文件'],
      running: ['running', '进行中'],
      failed: ['failed', '失败'],
      aborted: ['stopped', '已中止'],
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
      merge: ['Merge them', '合并'],
      force: ['Overwrite them', '覆盖'],
      pruned: ['The checkpoint of this answer has been pruned.', '这条回答的检查点已被清理。'],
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
      .tmfs-dialog .tmfs-output { white-space: pre-wrap; overflow-wrap: anywhere }
      [data-tmfs=tm-tree] .tmfs-output { line-height: 1.25 }
      .tmfs-grow { flex: 1; min-width: 0 }
      .tmfs-turns { max-height: 60vh; margin: 0; padding: 0; overflow: auto; list-style: none }
      .tmfs-turns li { display: flex; align-items: center; gap: 4px; padding: 7px 0; border-top: 1px solid var(--dsw-alias-border-l2) }
      .tmfs-turns li div div { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
      .tmfs-output { max-height: min(460px, 56vh); margin: 0; padding: 10px 12px; overflow: auto; border: 1px solid var(--dsw-alias-border-l2); border-radius: 10px; color: var(--dsw-alias-label-primary); font: 12px/1.55 ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace; white-space: pre }
      .tmfs-output button { padding: 0; border: 0; background: none; color: var(--dsw-alias-state-business-primary); font: inherit; cursor: pointer }
      .tmfs-output button:hover { text-decoration: underline }
      .tmfs-output.tmfs-bad { margin-bottom: 8px; white-space: pre-wrap }
      .tmfs-caption { margin: 8px 0 4px; font-size: 13px }
      .tmfs-dim { color: var(--dsw-alias-label-tertiary) }
      .tmfs-good { color: color-mix(in srgb, var(--dsw-alias-state-success-primary) 75%, var(--dsw-alias-label-primary)) }
      .tmfs-bad { color: var(--dsw-alias-state-error-primary) }
      .tmfs-strong { font-weight: 600 }`
    const LINE_TONES = [
      [/^(diff --git |--- |\+\+\+ )/, 'strong'],
      [/^(@@|(new|old|deleted) (file )?mode )/, 'dim'],
      [/^(\+| {2}added )/, 'good'],
      [/^(-| {2}deleted |Conflicts:)|\((failed|aborted)\)/, 'bad'],
    ]

    const t = (key, value) => PHRASES[key][document.documentElement.lang.startsWith('zh') ? 1 : 0].replace('{}', value)
    const button = (label, onClick, more) => h('button', { type: 'button', className: 'tmfs-button', onClick, ...more }, label)
    const clock = () => h('svg', { viewBox: '0 0 16 16', 'aria-hidden': true }, h('path', { d: 'M2.5 2.5V6H6M2.8 6a5.5 5.5 0 1 1 .3 4.5M8 5.2V8l2 1.3' }))
    const problem = (text) => text && h('pre', { className: 'tmfs-output tmfs-bad', role: 'alert' }, text)
    const waiting = () => h('p', { className: 'tmfs-dim' }, t('loading'))

    /** A command's text, coloured. With `pick`, the first checkpoint id of each line is a button. */
    function Output({ text, pick }) {
      const line = (content, index) => {
        const tone = index === 0 ? 'strong' : LINE_TONES.find(([pattern]) => pattern.test(content))?.[1]
        const [, before, id, after] = (pick && index > 0 && /^(\W*)(c\d+)\b(.*)/.exec(content)) || []
        const link = id && h('button', { type: 'button', title: t('rewindHere'), onClick: () => pick(id) }, id)
        return h('div', { key: index, className: tone && `tmfs-${tone}` }, ...(id ? [before, link, after] : [content || ' ']))
      }
      return h('div', { className: 'tmfs-output', tabIndex: 0 }, text.split('\n').map(line))
    }

    function Dialog({ title, close, children }) {
      const element = useRef()
      useEffect(() => element.current.showModal(), [])
      return h('dialog', { ref: element, className: 'tmfs-dialog', 'aria-label': title, onClose: close }, h('h2', null, title), children)
    }

    function apply(ctx) {
      function followSession(text) {
        // The summary line only: the rest holds file names, which could say anything.
        const session = /Continue in (\S+)$/.exec(text?.split('\n')[0])?.[1]
        if (session) ctx.uiWorkspace.openSession(session)
      }

      async function execute(sessionId, line) {
        const { ok, value, error } = await ctx.remote.commands.execute(sessionId, line, [])
        if (!ok || !value) throw new Error(error?.message ?? `DSH does not know ${line}`)
        if (value.result.kind !== 'success') throw new Error(value.result.text)
        return value.result.text
      }

      /** Runs a command line, and again whenever it or `attempt` changes. Gives `{text}`, `{error}` or, meanwhile, `{}`. */
      function useCommand(sessionId, line, attempt = 0) {
        const [outcome, setOutcome] = useState({})
        const key = `${sessionId} ${line} ${attempt}`
        useEffect(() => {
          let wanted = true
          execute(sessionId, line)
            .then((text) => ({ text }), ({ message }) => ({ error: message }))
            .then((result) => wanted && setOutcome({ key, ...result }))
          return () => { wanted = false }
        }, [key])
        return outcome.key === key ? outcome : {}
      }

      /** Previews `/tm-<command> <target>`, and on confirmation runs exactly that plan. */
      function Confirm({ sessionId, command, target = '', title, close }) {
        const [mode, setMode] = useState()
        const [failure, setFailure] = useState({ attempt: 0 })
        const [busy, setBusy] = useState(false)
        const line = `/tm-${command} ${target}${mode ? ` --${mode}` : ''}`
        const { text, error } = useCommand(sessionId, `${line} --preview`, failure.attempt)
        const offer = /^To do exactly this, add --plan (plan_\w+).*\n?/m
        const plan = offer.exec(text)?.[1]
        async function confirm() {
          setBusy(true)
          try {
            followSession(await execute(sessionId, `${line} --plan ${plan}`))
            close()
          } catch ({ message }) {
            setFailure({ message, attempt: failure.attempt + 1 })
          }
          setBusy(false)
        }
        const choice = (name) =>
          h('label', { key: name }, h('input', { type: 'radio', name: 'tmfs-mode', checked: name === (mode ?? 'safe'), onChange: () => setMode(name) }), t(name))
        return h(Dialog, { title, close },
          problem(error ?? failure.message),
          text ? h(Output, { text: text.replace(offer, '') }) : !error && waiting(),
          h('footer', null,
            (mode || (text && !plan)) && ['safe', 'merge', 'force'].map(choice),
            h('span', { className: 'tmfs-grow' }),
            button(t('cancel'), close),
            button(t(command), confirm, { className: 'tmfs-button tmfs-primary', disabled: !plan || busy })))
      }

      const rewindTo = ({ turn, after }) => ({ command: 'rewind', target: after, title: t('afterTurn', turn) })

      function Timeline({ sessionId, close }) {
        const { text, error } = useCommand(sessionId, `/tm-turns ${TURNS_SHOWN} --page`)
        const [action, setAction] = useState()
        if (action) return h(Confirm, { ...action, sessionId, close })
        const turns = text && JSON.parse(text).turns
        const row = (turn) => {
          const facts = [t('turn', turn.turn), t(turn.changed === 1 ? 'file' : 'files', turn.changed), turn.time && new Date(turn.time * 1000).toLocaleTimeString()]
          const undo = { command: 'undo', target: turn.undo, title: t('undoTitle', turn.turn) }
          return h('li', { key: turn.turn },
            h('div', { className: 'tmfs-grow' },
              h('div', null, turn.prompt),
              h('div', { className: 'tmfs-dim' }, facts.filter(Boolean).join(' · '), ' ',
                turn.outcome !== 'success' && h('span', { className: 'tmfs-bad' }, t(turn.outcome)))),
            button(t('undo'), () => setAction(undo), { title: t('undoHint'), disabled: !turn.undo || turn.outcome === 'running' }),
            button(t('rewindHere'), () => setAction(rewindTo(turn)), { disabled: !turn.after }))
        }
        return h(Dialog, { title: t('timeline'), close },
          problem(error),
          turns ? (turns.length ? h('ol', { className: 'tmfs-turns' }, turns.map(row)) : h('p', null, t('noTurns'))) : !error && waiting(),
          h('footer', null,
            button(t('redoTitle'), () => setAction({ command: 'redo', title: t('redoTitle') })),
            h('span', { className: 'tmfs-grow' }),
            button(t('close'), close)))
      }

      function RewindToMessage({ sessionId, messageId, close }) {
        const { text, error } = useCommand(sessionId, `/tm-turns --message=${JSON.stringify(messageId)} --page`)
        const turn = text && JSON.parse(text).turns[0]
        if (turn?.after) return h(Confirm, { ...rewindTo(turn), sessionId, close })
        return h(Dialog, { title: t('rewindHere'), close },
          problem(turn ? t('pruned') : error) || waiting(),
          h('footer', null, h('span', { className: 'tmfs-grow' }), button(t('close'), close)))
      }

      const opener = (View, phrase, labelled) => ({ sessionId, messageId }) => {
        const [open, setOpen] = useState(false)
        const label = h(Fragment, null, clock(), labelled && t(phrase))
        return h(Fragment, null,
          button(label, () => setOpen(true), { title: t(phrase), 'aria-label': t(phrase) }),
          open && h(View, { sessionId, messageId, close: () => setOpen(false) }))
      }

      function CommandView({ sessionId, node: { name, args, outcome } }) {
        const [target, setTarget] = useState()
        if (name === 'tm-turns' && args?.endsWith('--page')) return null // a button asked, not the user
        const pick = ['tm-tree', 'tm-list'].includes(name) ? setTarget : undefined
        return h('div', { 'data-tmfs': name },
          h('div', { className: 'tmfs-caption tmfs-dim' }, `/${name}${args ?? ''}`),
          !outcome ? waiting() : outcome.kind === 'success' ? h(Output, { text: outcome.text ?? '', pick }) : problem(outcome.text),
          target && h(Confirm, { sessionId, command: 'rewind', target, title: t('rewindTitle', target), close: () => setTarget() }))
      }

      const add = (name, options, view) => ctx.slots.inject(name, () => ctx.slots.register({ name, ...options }, view))
      add('conversation.session.header.actions', { id: 'tmfs' }, opener(Timeline, 'timeline', true))
      add('conversation.chat.assistant-actions', { id: 'tmfs' }, opener(RewindToMessage, 'rewindHere', false))
      for (const key of OPEN_VIEWS) add('conversation.chat.commandview', { key }, CommandView)
      ctx.on('command/executed', (sessionId, name, { kind, text }) => {
        if (MOVES_SESSION.has(name) && kind === 'success') followSession(text)
      })
      ctx.effect(() => {
        const style = document.head.appendChild(Object.assign(document.createElement('style'), { textContent: STYLE }))
        return () => style.remove()
      })
    }

    return { inject: ['slots', 'uiWorkspace', 'remote', 'remote.commands'], apply }
  },
})
