// Telling the user something: failures, passing messages and dialogs.
import { runOnce } from './api.js'
import { button, h, icon } from './dom.js'
import { hasPhrase, printable, t } from './words.js'

const TOAST_MS = 15000
const MOST_LISTED = 50

export function notice(tone, title, ...details) {
  return h('.notice', { class: tone, role: tone === 'bad' ? 'alert' : null },
    icon('warning'),
    h('div', null, h('strong', null, title), details))
}

export function failure({ code, message }) {
  const title = t(hasPhrase(`error.${code}`) ? `error.${code}` : 'error')
  const ownHint = hasPhrase(`error.${code}.hint`)
  return notice('bad', title, h('p', null, ownHint ? t(`error.${code}.hint`) : message))
}

/** A notice with a list, or nothing if the list is empty. `draw` gives the content of one item. */
export function listNotice(tone, title, items, draw, hint) {
  const more = items.length - MOST_LISTED
  return items.length > 0 && notice(tone, title,
    hint && h('p', null, hint),
    h('ul', null, items.slice(0, MOST_LISTED).map((item) => h('li', null, draw(item))), more > 0 && h('li', null, t('and-more', more))))
}

export const pathItem = (path) => h('code', null, printable(path))

let current

/** Shows a message for a while, or for as long as the pointer is on it. */
export function toast(...content) {
  current?.remove()
  const close = () => element.remove()
  const element = h('.toast', { role: 'status' }, content, button(null, close, { icon: 'close', class: 'quiet', 'aria-label': t('close') }))
  const expire = () => (element.matches(':hover, :focus-within') ? setTimeout(expire, TOAST_MS) : close())
  setTimeout(expire, TOAST_MS)
  current = document.body.appendChild(element)
}

export const succeeded = (text, ...more) => toast(icon('check'), h('span', null, text), more)

export const reportFailure = (error) => toast(failure(error))

/** Runs a command that changes something. While a lost reply is being asked for, the page says so. */
export async function act(command, fields) {
  const asking = h('.asking', { role: 'status' }, notice('warn', t('asking'), h('p', null, t('asking.hint'))))
  const say = () => (document.querySelector('dialog > header') ?? document.querySelector('.banner')).after(asking)
  try {
    return await runOnce(command, fields, say)
  } finally {
    asking.remove()
  }
}

export function openDialog(title, content, className) {
  const dialog = h('dialog', { class: className, 'aria-label': title, onclose: () => dialog.remove() },
    h('header', null, h('h2', null, title), button(null, () => dialog.close(), { icon: 'close', class: 'quiet push', 'aria-label': t('close') })),
    content)
  document.body.append(dialog)
  dialog.showModal()
  return dialog
}

/** A dialog with one button, which stays open to show why `submit` failed. */
export function ask(title, content, label, submit) {
  const problem = h('div')
  const confirm = h('button.primary', null, label)
  const onsubmit = async (event) => {
    event.preventDefault()
    confirm.disabled = true
    try {
      await submit()
      dialog.close()
    } catch (error) {
      dialog.open ? problem.replaceChildren(failure(error)) : reportFailure(error)
    }
    confirm.disabled = false
  }
  const footer = h('footer', null, button(t('cancel'), () => dialog.close(), { class: 'push' }), confirm)
  const dialog = openDialog(title, h('form', { onsubmit }, h('.dialog-body', null, content, problem), footer))
  dialog.querySelector('input')?.focus()
}
