// A list that holds only the rows in view, so that its length costs nothing.
import { h } from './dom.js'

const MARGIN_PX = 200
let serial = 0

export class List {
  items = []
  #tops = [0]
  #drawn = new Map()
  #selected
  #options
  #content = h('.list-content')
  #id = `list-${++serial}`

  /** Items have a `key`. `draw` gives an item's element, `height` its pixels, and `choose` hears of a click or key. */
  constructor(options) {
    this.#options = options
    const attributes = { class: options.class, role: 'listbox', 'aria-label': options.label, tabindex: 0 }
    this.element = h('.list', { ...attributes, onscroll: () => this.#draw(), onkeydown: (e) => this.#key(e) }, this.#content)
    new ResizeObserver(() => this.#draw()).observe(this.element)
  }

  /** If the list is scrolled, what is in view stays there. */
  set(items) {
    const { scrollTop } = this.element
    const first = this.#indexAt(scrollTop)
    const [anchor, offset] = [this.items[first]?.key, scrollTop - this.#tops[first]]
    this.items = items
    this.#tops = [0]
    for (const item of items) this.#tops.push(this.#tops.at(-1) + this.#options.height(item))
    this.#content.style.height = `${this.#tops.at(-1)}px`
    if (scrollTop) this.element.scrollTop = (this.#tops[this.#indexOf(anchor)] ?? -offset) + offset
    this.redraw()
  }

  redraw() {
    this.#drawn.clear()
    this.#content.replaceChildren()
    this.#draw()
  }

  select(key, reveal = true) {
    this.#selected = key
    const index = this.#indexOf(key)
    if (reveal && index >= 0 && this.element.clientHeight) {
      const lowest = this.#tops[index + 1] - this.element.clientHeight
      this.element.scrollTop = Math.min(this.#tops[index], Math.max(this.element.scrollTop, lowest))
    }
    this.#draw()
  }

  get selected() {
    return this.items[this.#indexOf(this.#selected)]
  }

  step(by) {
    const rows = this.items.filter((item) => !item.heading)
    const index = rows.findIndex(({ key }) => key === this.#selected)
    const item = rows[Math.max(0, Math.min(rows.length - 1, index + by))]
    if (item) this.#options.choose(item)
  }

  #key(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity }[event.key]
    const action = by ? () => this.step(by) : this.selected && this.#options.keys?.[event.key]
    if (!action) return
    event.preventDefault()
    action(this.selected)
  }

  #indexOf(key) {
    return this.items.findIndex((item) => item.key === key)
  }

  #indexAt(y) {
    let [low, high] = [0, this.items.length]
    while (high - low > 1) {
      const middle = (low + high) >> 1
      if (this.#tops[middle] <= y) low = middle
      else high = middle
    }
    return low
  }

  #draw() {
    const { scrollTop, clientHeight } = this.element
    const first = this.#indexAt(scrollTop - MARGIN_PX)
    const last = Math.min(this.items.length - 1, this.#indexAt(scrollTop + clientHeight + MARGIN_PX))
    for (const [index, row] of this.#drawn) {
      if (index >= first && index <= last) continue
      row.remove()
      this.#drawn.delete(index)
    }
    this.element.removeAttribute('aria-activedescendant')
    for (let index = first; index <= last; index++) {
      const row = this.#drawn.get(index) ?? this.#add(index)
      const selected = this.items[index].key === this.#selected
      if (!this.items[index].heading) row.setAttribute('aria-selected', selected)
      if (selected) this.element.setAttribute('aria-activedescendant', row.id)
    }
  }

  #add(index) {
    const item = this.items[index]
    const row = this.#options.draw(item)
    Object.assign(row, { id: `${this.#id}-${index}`, role: item.heading ? 'presentation' : 'option' })
    Object.assign(row.style, { top: `${this.#tops[index]}px`, height: `${this.#options.height(item)}px` })
    if (!item.heading) row.addEventListener('click', (event) => this.#options.choose(item, event))
    this.#content.insertBefore(row, this.#firstAfter(index))
    this.#drawn.set(index, row)
    return row
  }

  #firstAfter(index) {
    return this.#drawn.get(Math.min(...[...this.#drawn.keys()].filter((other) => other > index))) ?? null
  }
}
