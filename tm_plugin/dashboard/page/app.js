// The page: its top bar, its views, and what is selected.
import { Actions } from './actions.js'
import { follow } from './api.js'
import { Attempts } from './attempts.js'
import { blank, button, h, show, tabs } from './dom.js'
import { Effects } from './effects.js'
import { History } from './history.js'
import { checkpointOf, Inspector } from './inspector.js'
import { bindKeys, showKeys } from './keys.js'
import { failure, notice, toast } from './notices.js'
import { Storage } from './storage.js'
import { Timeline } from './timeline.js'
import { language, printable, shortSession, switchLanguage, t } from './words.js'

const root = document.documentElement
const query = new URLSearchParams(location.search)
const linked = location.hash
const past = new History()
const actions = new Actions(past)
const inspector = new Inspector(past, actions)
const timeline = new Timeline(past, (entry, compare) => (compare ? inspector.compareWith(entry) : select(entry)))
const views = {
  history: { element: h('.history', null, timeline.element, inspector.element) },
  attempts: new Attempts(actions),
  effects: new Effects(),
  storage: new Storage(),
}
let selected
let view = 'history'
// While the newest entry is selected, the selection moves to each newer one.
let following = true

const project = h('span.project.clip')
const navigation = h('div')
const connection = h('span.connection')
const banner = h('.banner')
const main = h('main.fill', null, blank(t('loading')))
const sessions = h('select', { 'aria-label': t('sessions'), hidden: true, onchange: () => chooseSession(sessions.value) })
const undo = button(t('undo'), () => actions.undoLast(selected), { icon: 'undo', title: t('keys.undo'), disabled: true })
const redo = button(t('redo'), () => withRedo(actions.redo), { icon: 'redo', disabled: true })

/** Calls an action with the restore that the page names as the one to take back, if there is one. */
function withRedo(action) {
  const { name, redoRestore } = past.workspaceOf(selected)
  if (redoRestore) action.call(actions, name, redoRestore)
}

function newest(workspace = selected?.workspace ?? query.get('workspace')) {
  const { name } = past.workspaceOf({ workspace })
  const own = past.entries.filter((entry) => entry.workspace === name)
  return own.find(({ kind }) => kind !== 'live') ?? own[0]
}

function select(entry, reveal = true) {
  selected = entry
  following = entry === newest()
  history.replaceState(null, '', following ? `/${location.search}` : `#${encodeURIComponent(entry.key)}`)
  timeline.list.select(entry.key, reveal)
  inspector.show(entry)
  undo.disabled = !past.canUndoLast(actions.placeOf(entry, false).session)
  const { redoRestore } = past.workspaceOf(entry)
  redo.disabled = !redoRestore
  redo.title = redoRestore ? t('redo.title', past.nameOf(redoRestore)) : t('error.NOTHING_TO_REDO')
}

/** Selects what the address names. A checkpoint with no row of its own leads to its turn. */
function goTo(hash) {
  const key = new URLSearchParams(`key=${hash.slice(1)}`).get('key')
  if (!key) return select(newest())
  const entry = timeline.find(key) ?? past.holderOf(key)
  if (!entry) toast(notice('warn', t('no-row', printable(key))))
  if (view !== 'history') openView('history')
  select(entry ?? selected)
}

function chooseSession(chosen) {
  actions.timeline = chosen || undefined
  timeline.filter(actions.timeline)
  select(timeline.list.selected?.entry ?? timeline.list.items.find(({ entry }) => entry.turn)?.entry ?? selected)
}

function openView(name) {
  view = name
  show(navigation, tabs(Object.keys(views), name, openView))
  show(main, views[name].element)
  views[name].load?.()
}

function drawTopBar() {
  const { path } = past.workspaces[0]
  const name = printable(path.split('/').at(-1))
  document.title = `${past.entries.some(({ kind }) => kind === 'running') ? '● ' : ''}${name} · tmfs`
  show(project, name)
  project.title = path
  const option = ({ timeline: value, agent, turns }) =>
    h('option', { value, selected: value === actions.timeline }, `${shortSession(value)} · ${agent} · ${t('turns', turns)}`)
  show(sessions, h('option', { value: '' }, t('all-sessions')), past.sessions.map(option))
  sessions.hidden = past.sessions.length < 2
}

async function refresh() {
  const first = !selected
  if (!(await past.refresh()) && !first) return views[view].poll?.()
  await timeline.update()
  drawTopBar()
  first ? openView(view) : views[view].load?.()
  const stays = !first && (!following || inspector.inUse)
  const wanted = stays && timeline.find(selected.key)
  // A running turn comes back under another key when it ends.
  const ended = stays && selected.turnId && past.entries.find(({ turnId }) => turnId === selected.turnId)
  select(wanted || ended || newest(), first)
  if (!first) return
  timeline.list.element.focus()
  goTo(linked)
  const asked = past.sessions.find((session) => [session.id, session.timeline].includes(query.get('sessionId')))
  if (asked) chooseSession((sessions.value = asked.timeline))
}

function report(error) {
  connection.classList.toggle('lost', Boolean(error))
  show(connection, t(error ? 'disconnected' : 'connected'))
  show(banner, error && failure(error))
  if (error && !selected) show(main)
  for (const part of [main, ...document.querySelectorAll('.top-bar > :is(button, select)')]) part.inert = error?.code === 'OTHER_PROJECT'
}

function switchTheme() {
  const dark = (root.dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches && 'dark')) === 'dark'
  localStorage.setItem('theme', (root.dataset.theme = dark ? 'light' : 'dark'))
}

const atCheckpoint = (act) => () => checkpointOf(selected) && act(selected, checkpointOf(selected))
const inHistory = (act) => () => selected && view === 'history' && act()
const historyKeys = {
  j: () => timeline.list.step(1),
  k: () => timeline.list.step(-1),
  n: () => inspector.stepFile(1),
  p: () => inspector.stepFile(-1),
  ' ': () => inspector.tickFile(),
  1: () => inspector.openTab('changes'),
  2: () => inspector.openTab('browse'),
  3: () => inspector.openTab('reflection'),
  '/': () => timeline.search.focus(),
  Escape: () => timeline.list.element.focus(),
  l: () => select(past.find(`live:${past.workspaceOf(selected).name}`)),
  u: () => undo.click(),
  y: () => withRedo(actions.previewRedo),
  r: atCheckpoint(actions.rewind.bind(actions)),
  f: atCheckpoint(actions.fork.bind(actions)),
  c: () => actions.checkpoint(selected),
}
bindKeys({ '?': showKeys, ...Object.fromEntries(Object.entries(historyKeys).map(([key, act]) => [key, inHistory(act)])) })

root.lang = language === 'zh' ? 'zh-CN' : 'en'
if (localStorage.getItem('theme')) root.dataset.theme = localStorage.getItem('theme')
document.body.append(
  h('header.top-bar', null,
    h('.brand', null, h('img', { src: 'logo.svg', alt: '' }), h('strong', null, 'tmfs'), project),
    navigation,
    connection,
    sessions,
    undo,
    redo,
    button(t('checkpoint'), () => selected && actions.checkpoint(selected), { icon: 'flag', title: t('checkpoint.title') }),
    button(t('commit'), () => selected && actions.commit(selected), { icon: 'commit', title: t('commit.title') }),
    h('.preferences', null,
      button(language === 'zh' ? 'EN' : '中文', switchLanguage, { class: 'quiet' }),
      button(null, switchTheme, { icon: 'theme', class: 'quiet', 'aria-label': t('theme'), title: t('theme') }),
      button(null, showKeys, { icon: 'keys', class: 'quiet', 'aria-label': t('keys'), title: t('keys') }))),
  banner,
  main,
)
actions.onRestored = () => inspector.untick()
addEventListener('hashchange', () => selected && goTo(location.hash))
addEventListener('focus', () => inspector.refreshLive())
follow(refresh, report)
