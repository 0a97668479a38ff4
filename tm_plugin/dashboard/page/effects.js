// The effects outside the files, which no restore takes back, and settling them.
import { latestOnly, run } from './api.js'
import { blank, button, chip, h, show } from './dom.js'
import { act, ask, failure, notice } from './notices.js'
import { dateAndTime, t } from './words.js'

const TONES = { unresolved: 'warn', unknown: 'bad', compensated: 'good' }
const isOutstanding = ({ status }) => status === 'unresolved' || status === 'unknown'

function settle(effect, action) {
  const fields = { checkpoint: effect.checkpoint, effect: effect.id }
  const missing = h('div')
  const content = [h('p', null, h('code', null, effect.operation)), h('p', null, t(`effect.${action}.explained`, effect.adapter)), missing]
  ask(t(`effect.${action}`), content, t(`effect.${action}`), () => act('external-compensate', { ...fields, action }))
  if (action !== 'execute') return
  const warn = ({ adapterAvailable }) => adapterAvailable || show(missing, notice('warn', t('effect.no-adapter', effect.adapter)))
  run('external-compensate', fields).then(warn, (error) => show(missing, failure(error)))
}

function drawEffect(effect) {
  const pair = (phrase, text) => text && [h('dt', null, t(phrase)), h('dd', null, text)]
  return h('.card', null,
    h('.card-line', null,
      h('h3.grow', null, effect.operation),
      isOutstanding(effect) && [
        effect.reversible && button(t('effect.execute'), () => settle(effect, 'execute'), { icon: 'undo', class: 'small' }),
        button(t('effect.acknowledge'), () => settle(effect, 'acknowledge'), { icon: 'check', class: 'small' }),
      ]),
    h('.facts', null,
      chip(t(`effect.${effect.status}`), TONES[effect.status]),
      !effect.reversible && chip(t('effect.irreversible')),
      [effect.adapter, effect.checkpoint, dateAndTime(effect.recordedAt)].join(' · ')),
    h('dl.pairs', null,
      pair('effect.failure', effect.failureSemantics),
      pair('effect.compensation', effect.compensation),
      pair('effect.note', effect.note)))
}

export class Effects {
  element = h('.scroll', { tabindex: 0 })
  #latest = latestOnly()
  #shown

  load() {
    const use = ({ effects }) => {
      const given = JSON.stringify(effects)
      if (given !== this.#shown) this.#draw(effects.toReversed())
      this.#shown = given
    }
    this.#latest(run('external-list', { all: true }), use, (error) => {
      this.#shown = undefined
      show(this.element, h('.sheet', null, failure(error)))
    })
  }

  /** An effect can be recorded with no change to the graph. */
  poll() {
    this.load()
  }

  #draw(effects) {
    if (!effects.length) return show(this.element, blank(t('effects.none'), t('effects.explained'), t('effects.none.hint')))
    const outstanding = effects.filter(isOutstanding)
    show(this.element, h('.sheet', null,
      h('div', null, h('h2', null, t('effects.count', outstanding.length)), h('p.muted', null, t('effects.explained'))),
      [...outstanding, ...effects.filter((effect) => !isOutstanding(effect))].map(drawEffect)))
  }
}
