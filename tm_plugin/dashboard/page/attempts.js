// The attempts of a try, side by side: a column for each, and a row for each file that any of them changed.
import { latestOnly, run } from './api.js'
import { drawDiff } from './code.js'
import { blank, button, chip, h, show } from './dom.js'
import { act, ask, failure, succeeded } from './notices.js'
import { duration, printable, t } from './words.js'

// The diffs of further files load when they are opened.
const OPEN_FILES = 5
const MOST_FILES = 200

const counts = ({ added, removed }) => [h('span.status.added', null, `+${added}`), h('span.status.deleted', null, `−${removed}`)]

function outcome(part, status) {
  if (status === null) return null
  return status === 0 ? chip(t(`attempt.${part}.passed`), 'good') : chip(t(`attempt.${part}.failed`, status), 'bad')
}

export class Attempts {
  #actions
  #latest = latestOnly()
  #chosen
  #shown
  #opened = new Map()
  element = h('.scroll', { tabindex: 0 })

  constructor(actions) {
    this.#actions = actions
  }

  load() {
    const fail = (error) => {
      if (this.#chosen && error.code === 'BRANCH_NOT_FOUND') return this.#choose(undefined)
      this.#shown = null
      show(this.element, h('.sheet', null, failure(error)))
    }
    this.#latest(run('attempts', { name: this.#chosen }), (reply) => this.#draw(reply), fail)
  }

  /** A check's result is no change to the history, so this view is also loaded without one. */
  poll() {
    this.load()
  }

  #choose(name) {
    this.#chosen = name
    this.load()
  }

  #draw(reply) {
    const identity = JSON.stringify(reply)
    if (identity === this.#shown) return // a refresh must not lose the reader's place
    this.#shown = identity
    const { name, base, command, attempts, tries } = reply
    if (!attempts.length) {
      return show(this.element, blank(t('attempts.none'), t('attempts.none.hint'), h('code', null, "tmfs try -n 3 --check 'pytest -q' -- AGENT…")))
    }
    const paths = [...new Set(attempts.flatMap(({ files }) => files.map(({ path }) => path)))].sort()
    const columns = { gridTemplateColumns: `repeat(${attempts.length}, minmax(300px, 1fr))` }
    const picker = h('select', { 'aria-label': t('attempts'), onchange: () => this.#choose(picker.value) },
      tries.map((value) => h('option', { value, selected: value === name }, value)))
    show(this.element, h('.attempts', { style: { minWidth: `${attempts.length * 312 + 20}px` } },
      h('.card-line', null,
        h('h2', null, t('attempts.title', attempts.length, base)),
        tries.length > 1 && picker,
        button(t('attempts.drop'), () => this.#dropAll(reply), { icon: 'trash', class: 'small' })),
      command && h('code.muted.clip', { title: printable(command) }, printable(command)),
      h('.columns', { style: columns }, attempts.map((attempt) => this.#drawSummary(attempt))),
      paths.slice(0, MOST_FILES).map((path, index) => this.#drawFile(reply, path, columns, index < OPEN_FILES)),
      paths.length > MOST_FILES && h('p.muted', null, t('and-more', paths.length - MOST_FILES))))
  }

  #drawSummary(attempt) {
    const { branch, stage, status, check, passed, seconds, files, adopted } = attempt
    const disabled = stage === 'running' || stage === 'checking'
    return h('.card.attempt', { class: passed && 'passed' },
      h('.card-line', null,
        h('strong', null, branch),
        stage !== 'done' && chip(t(`attempt.${stage}`), disabled ? 'accent' : 'warn'),
        outcome('command', status),
        outcome('check', check),
        adopted && chip(t('attempt.adopted'), 'accent')),
      h('.card-line', null,
        counts(attempt),
        h('span.muted', null, [t('files', files.length), seconds !== null && duration(seconds)].filter(Boolean).join(' · ')),
        h('.actions.push', null,
          button(t('adopt'), () => this.#actions.adopt(branch), { icon: 'adopt', class: ['small', passed && !adopted && 'primary'], disabled }),
          button(t('drop'), () => this.#actions.drop(branch), { class: 'small', disabled }))))
  }

  #drawFile({ base, attempts }, path, columns, byDefault) {
    const body = h('.columns', { style: columns })
    const ontoggle = () => {
      this.#opened.set(path, details.open)
      if (details.open && !body.firstChild) show(body, attempts.map((attempt) => drawCell(base, attempt, path)))
    }
    const details = h('details', { ontoggle, open: this.#opened.get(path) ?? byDefault }, h('summary', null, h('code', null, printable(path))), body)
    return details
  }

  #dropAll({ name, attempts }) {
    const branches = attempts.map(({ branch }) => branch).join(', ')
    ask(t('drop.title', branches), h('p', null, t('attempts.drop.explained')), t('drop'), async () => {
      const { dropped } = await act('drop-attempts', { name })
      succeeded(t('drop.done', dropped.join(', ')))
    })
  }
}

function drawCell(base, { branch, files }, path) {
  const file = files.find((each) => each.path === path)
  const content = h('div', null, blank(null, t(file ? 'loading' : 'attempt.unchanged')))
  if (file) {
    run('file-diff', { workspace: branch, old: base, path }).then(
      ({ diff }) => show(content, drawDiff(path, diff ?? '', 'empty-file').element),
      (error) => show(content, failure(error)))
  }
  return h('.attempt-diff', null, h('.detail-head', null, h('span.muted', null, branch), file && [t(`status.${file.status}`), counts(file)]), content)
}
