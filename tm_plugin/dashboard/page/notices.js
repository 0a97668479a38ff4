// Telling the user something: failures, passing messages and dialogs.
import { button, h, icon } from './dom.js'
import { hasPhrase, t } from './words.js'

const TOAST_MS = 15000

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

let current

/** It stays a while, or for as long as the pointer is on it. */
export function toast(...content) {
  current?.remove()
  const close = () => element.remove()
  const element = h('.toast', { role: 'status' }, content, button(null, close, { icon: 'close', class: 'quiet', 'aria-label': t('close') }))
  const expire = () => (element.matches(':hover, :focus-within') ? setTimeout(expire, TOAST_MS) : close())
  setTimeout(expire, TOAST_MS)
  current = document.body.appendChild(element)
}

export const reportFailure = (error) => toast(failure(error))

export function openDialog(title, content, className) {
  const dialog = h('dialog', { class: className, 'aria-label': title, onclose: () => dialog.remove() },
    h('header', null, h('h2', null, title), button(null, () => dialog.close(), { icon: 'close', class: 'quiet push', 'aria-label': t('close') })),
    content)
  document.body.append(dialog)
  dialog.showModal()
  return dialog
}

/** A dialog with one button, which stays open to show why `submit` failed. */
export function ask(title, content, label, submit, tone = 'primary') {
  const problem = h('div')
  const confirm = h('button', { class: tone }, label)
  const onsubmit = async (event) => {
    event.preventDefault()
    confirm.disabled = true
    try {
      await submit()
      dialog.close()
    } catch (error) {
      problem.replaceChildren(failure(error))
    }
    confirm.disabled = false
  }
  const footer = h('footer', null, button(t('cancel'), () => dialog.close(), { class: 'push' }), confirm)
  const dialog = openDialog(title, h('form', { onsubmit }, h('.dialog-body', null, content, problem), footer))
  dialog.querySelector('input')?.focus()
}
