// What the history takes up, and pruning it.
import { latestOnly, run } from './api.js'
import { button, chip, h, show } from './dom.js'
import { confirmPrune } from './losses.js'
import { failure } from './notices.js'
import { bytes, hasPhrase, printable, t } from './words.js'

const KEEP = 20
const ENCRYPTED = { checkpoints: 'gitObjectsEncrypted', ledger: 'dagStateEncrypted', quarantine: 'quarantineEncrypted' }

function pruneForm() {
  const keep = h('input', { type: 'number', min: 0, value: KEEP, required: true })
  const abandoned = h('input', { type: 'checkbox' })
  const onsubmit = (event) => {
    event.preventDefault()
    confirmPrune({ keep: keep.valueAsNumber, abandoned_branches: abandoned.checked })
  }
  return h('form.card', { onsubmit },
    h('h3', null, t('prune.heading')),
    h('p.muted', null, t('prune.explained')),
    h('.card-line.wide', null,
      h('label.check', null, t('prune.keep'), keep),
      h('label.check', null, abandoned, t('prune.abandoned')),
      button(t('prune.preview'), null, { type: 'submit', icon: 'trash', class: 'push' })))
}

function drawUsage(usage) {
  const figure = (value, phrase) => h('.card', null, h('strong', null, value), h('span.muted', null, t(phrase)))
  const parts = Object.entries(usage.parts)
  const share = ([, used], index) => h('span', { class: `lane-${index}`, style: { flexGrow: used } })
  const legend = ([name, used], index) =>
    h('.card-line', null,
      h('span.swatch', { class: `lane-${index}` }),
      hasPhrase(`part.${name}`) ? [t(`part.${name}`), h('span.muted', null, t(`part.${name}.hint`))] : name,
      usage[ENCRYPTED[name]] && chip(t('encrypted'), 'good'),
      h('span.push', null, bytes(used)))
  return [
    h('div', null, h('h2', null, t('storage')), h('code.muted', null, printable(usage.storageDir))),
    h('.figures', null,
      figure(bytes(usage.bytes), 'storage.used'),
      figure(t('{0}', usage.checkpoints), 'storage.checkpoints'),
      figure(t('{0}', usage.writes), 'storage.writes'),
      figure(bytes(usage.free), 'storage.free')),
    h('.card', null, h('.shares', null, parts.map(share)), parts.map(legend)),
  ]
}

export class Storage {
  #usage = h('.stack')
  #latest = latestOnly()
  element = h('.scroll', { tabindex: 0 }, h('.sheet', null, this.#usage, pruneForm()))

  load() {
    this.#latest(run('storage'), (usage) => show(this.#usage, drawUsage(usage)), (error) => show(this.#usage, failure(error)))
  }
}
