// Colouring code a line at a time. It knows only what most languages share, and so needs no grammar.

const KEYWORDS = new Set(`
  and as assert async await break case catch class const continue def default defer del delete do done elif else enum
  esac except export extends false False fi final finally fn for from func function go if impl implements import in
  instanceof interface is lambda let match mod mut new nil None not null or package pass private protected pub public
  raise return self static struct super switch then this throw trait true True try type typeof undefined use var void
  while with yield`.trim().split(/\s+/))

const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`/.source
const tokenizer = (comment) =>
  new RegExp(`(?<comment>${comment.source})|(?<string>${STRING})|(?<number>\\b\\d[\\w.]*)|(?<word>[A-Za-z_$][\\w$]*)`, 'g')
const LANGUAGES = [
  [/(\.(pyi?|sh|bash|zsh|rb|pl|r|toml|ya?ml|ini|cfg|conf|exs?|nix|tf)|Makefile|Dockerfile)$/i, tokenizer(/(?<!\S)#.*/)],
  [/\.([cm]?[jt]sx?|jsonc?|[ch](pp)?|cc|cs|go|rs|java|kts?|swift|scala|php|dart|zig|s?css|vue|svelte|proto)$/i, tokenizer(/\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?:\s.*|\/|$)/)],
  [/\.(sql|lua|hs)$/i, tokenizer(/--.*/)],
  [/\.(html?|xml|svg)$/i, /(?<comment><!--.*?(?:-->|$))|(?<string>"[^"]*")|(?<keyword><\/?[\w:-]+|\/?>)/g],
  [/\.(md|rst)$/i, /(?<keyword>^#+ .*)|(?<string>`[^`]+`)/g],
]

/** Gives a function from a line of that file to its `[start, end, kind]` tokens. */
export function syntaxOf(path) {
  const pattern = LANGUAGES.find(([name]) => name.test(path))?.[1]
  return (line) =>
    [...(pattern ? line.matchAll(pattern) : [])].flatMap(({ 0: text, index, groups }) => {
      const end = index + text.length
      let kind = Object.keys(groups).find((name) => groups[name] !== undefined)
      if (kind === 'word') kind = KEYWORDS.has(text) ? 'keyword' : line[end] === '(' ? 'name' : /^[A-Z]/.test(text) && 'type'
      return kind ? [[index, end, kind]] : []
    })
}
