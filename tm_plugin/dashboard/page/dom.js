// Building elements. Strings only ever become text nodes.
import { t } from './words.js'

const ICONS = {
  undo: 'M6 3 2.5 6.5 6 10M2.5 6.5H10a3.5 3.5 0 0 1 0 7H7',
  redo: 'm10 3 3.5 3.5L10 10m3.5-3.5H6a3.5 3.5 0 0 0 0 7h3',
  rewind: 'M2.5 2.5V6H6M2.8 6a5.5 5.5 0 1 1 .3 4.5M8 5.2V8l2 1.3',
  fork: 'M4.5 2.5v11m0-3c0-4 7-1.5 7-6m-2 1.5 2-2.5 2 2.5',
  adopt: 'M4.5 2.5v11m0-3c0-4 7-1.5 7-7M2.5 11.5l2 2 2-2',
  revert: 'M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M5.5 8h5',
  commit: 'M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6M1.5 8h3.7m5.6 0h3.7',
  flag: 'M4 14V2.5h8L10.3 5.5 12 8.5H4',
  chevron: 'm6 4 4 4-4 4',
  folder: 'M2 4.5v8h12V5.5H8L6.5 3.5H2z',
  file: 'M4 2h5l3 3v9H4zM9 2v3h3',
  theme: 'M13 9.5A5.5 5.5 0 0 1 6.5 3 5.5 5.5 0 1 0 13 9.5',
  keys: 'M1.5 4h13v8h-13zM4 6.7h.1m2.5 0h.1m2.6 0h.1m2.5 0h.1M5 9.5h6',
  warning: 'M8 2 14.5 13.5h-13zM8 6.5v3m0 2v.1',
  check: 'm3 8.5 3.3 3.3L13 4.5',
  close: 'm4 4 8 8m0-8-8 8',
  trash: 'M2.5 4.5h11M6 4.5v-2h4v2m-6 0 .6 9h6.8l.6-9',
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === undefined || value === null) continue
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value)
    else if (name === 'style') Object.assign(element.style, value)
    else if (name === 'class') element.setAttribute(name, [...element.classList, ...[value].flat().filter(Boolean)].join(' '))
    else if (name.startsWith('aria-')) element.setAttribute(name, value)
    else if (value !== false) element.setAttribute(name, value === true ? '' : value)
  }
  element.append(...present(children))
  return element
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0)

/** `h('span.chip.warn', { title }, 'text')`. Children that are null or false are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.')
  const element = document.createElement(tag || 'div')
  element.classList.add(...classes)
  return fill(element, attributes, children)
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children)

export const show = (element, ...children) => element.replaceChildren(...present(children))

export const icon = (name) =>
  svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': true }, svg('path', { d: ICONS[name] }))

export const button = (label, onclick, { icon: name, ...attributes } = {}) =>
  h('button', { type: 'button', onclick, ...attributes }, name && icon(name), label && h('span', null, label))

export const chip = (text, tone, title) => h('span.chip', { class: tone, title }, text)

/** What stands where there is nothing to show. */
export const blank = (title, ...details) => h('.blank', null, h('strong', null, title), details.map((detail) => detail && h('p', null, detail)))

export function tabs(names, current, choose) {
  const tab = (name) => button(t(name), () => choose(name), { role: 'tab', 'aria-selected': name === current })
  return h('.tabs', { role: 'tablist' }, names.map(tab))
}
