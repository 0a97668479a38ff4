// Keyboard shortcuts, and the dialog that lists them.
import { h } from './dom.js'
import { openDialog } from './notices.js'
import { t } from './words.js'

const LISTED = [
  ['j k', 'keys.entries'],
  ['→ ←', 'keys.open'],
  ['n p', 'keys.files'],
  ['Space', 'keys.tick'],
  ['1 2 3', 'keys.tabs'],
  ['/', 'search'],
  ['l', 'keys.live'],
  ['Shift+click', 'keys.compare'],
  ['u', 'keys.undo'],
  ['y', 'keys.redo'],
  ['r', 'rewind.here'],
  ['f', 'fork'],
  ['c', 'checkpoint.title'],
  ['?', 'keys'],
]

export function showKeys() {
  const row = ([keys, phrase]) => [h('dt', null, keys.split(' ').map((key) => h('kbd', null, key))), h('dd', null, t(phrase))]
  openDialog(t('keys'), h('dl.dialog-body.keys', null, LISTED.map(row)))
}

export function bindKeys(actions) {
  document.addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog')) return
    // A list handles some keys itself, and Space presses a button.
    if (event.defaultPrevented || (event.key === ' ' && event.target.matches('button, input'))) return
    const typing = event.target.matches('input:not([type=checkbox]), select')
    const action = typing && event.key !== 'Escape' ? undefined : actions[event.key]
    if (!action) return
    if (!typing) event.preventDefault()
    action()
  })
}
