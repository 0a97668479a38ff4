// The page's language, and putting values into words.
import { ENGLISH } from './english.js'
import { CHINESE } from './chinese.js'

export const language = localStorage.getItem('language') ?? (navigator.language.startsWith('zh') ? 'zh' : 'en')
const locale = language === 'zh' ? 'zh-CN' : navigator.language.startsWith('en') ? navigator.language : 'en'
const phrases = language === 'zh' ? CHINESE : ENGLISH

const numbers = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 })
const dates = (options) => new Intl.DateTimeFormat(locale, options).format
const timeOfDay = dates({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' })
const day = dates({ month: 'short', day: 'numeric' })
const whole = dates({ dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' })

export const hasPhrase = (key) => key in phrases

/** A phrase with its `{0}`, `{1}` filled in. One written `one|many` is chosen by the first value. */
export function t(key, ...values) {
  const forms = (phrases[key] ?? key).split('|')
  const fill = (_, index) => (typeof values[index] === 'number' ? numbers.format(values[index]) : values[index])
  return forms.at(values[0] === 1 ? 0 : -1).replace(/\{(\d)\}/g, fill)
}

export function switchLanguage() {
  localStorage.setItem('language', language === 'zh' ? 'en' : 'zh')
  location.reload()
}

export function clock(seconds) {
  const moment = new Date(seconds * 1000)
  return moment.toDateString() === new Date().toDateString() ? timeOfDay(moment) : day(moment)
}

export const dateAndTime = (seconds) => whole(seconds * 1000)

export const duration = (seconds) =>
  seconds < 90 ? t('seconds', seconds) : t('minutes', Math.round(seconds / 60))

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(count || 1) / 10))
  return `${numbers.format(count / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`
}

export const shortId = (id) => id.replace(/^session-([0-9a-f]{8})-.*/, '$1')

/** Each session's conversation. The history fills it in. */
export const conversations = new Map()

/** A conversation keeps one name, though each undo gives it a new session. */
export const shortSession = (id) => shortId(conversations.get(id) ?? id)

/** Spells out the characters that could hide or reorder a name or a line of code. */
export const printable = (text) =>
  text.replace(/[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu, (character) => {
    const code = character.charCodeAt(0)
    const byte = code < 0x100 || (code >= 0xdc80 && code <= 0xdcff)
    return byte ? `\\x${(code & 0xff).toString(16).padStart(2, '0')}` : `\\u${code.toString(16)}`
  })
