"""`shell-init`: what a shell does before each prompt, so that it is always inside the mount.

It reads the signs in each project's state, and starts tmfs only for a project that should be mounted and is
not. It tries that once for each visit. Then it enters its directory again if another one now has that name.
"""

from tmfs.cli import completion
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError

_BASH_AND_ZSH = r"""
_tmfs_follow() {
  local home=${TMFS_STATE_DIR:-${XDG_STATE_HOME:-$HOME/.local/state}/tmfs} sign path_ root= state= pair
  if [[ $PWD != "${_tmfs_logical-}" ]]; then
    _tmfs_logical=$PWD _tmfs_physical=$(builtin pwd -P 2>/dev/null)
  fi
  for sign in "$home"/*/tracked; do
    [[ -s $sign ]] || continue
    IFS= read -r -d '' path_ <"$sign"
    if [[ ${_tmfs_physical:-$PWD}/ == "$path_"/* && ${#path_} -gt ${#root} ]]; then
      root=$path_ state=${sign%/*}
    fi
  done
  if [[ -z $root || -e $root/.tm/latest ]]; then
    _tmfs_tried=
  elif [[ $root != "${_tmfs_tried-}" ]]; then
    command tmfs -C / remount "$root" >/dev/null
    [[ -e $root/.tm/latest ]] || _tmfs_tried=$root
  fi
  if [[ $state != "${_tmfs_state-}" ]]; then
    _tmfs_state=$state
    eval "unset _tmfs_none ${_tmfs_exported-}"
    _tmfs_exported=
    [[ -n $state && -s $state/variables ]] && while IFS= read -r -d '' pair; do
      declare -p "${pair%%=*}" >/dev/null 2>&1 || { export "$pair"; _tmfs_exported+=" ${pair%%=*}"; }
    done <"$state/variables"
  fi
  if [[ ! . -ef $PWD && -d $PWD ]]; then _tmfs_enter; fi
}
"""
_SCRIPTS = {
    "bash": _BASH_AND_ZSH
    + r"""
_tmfs_enter() { local before=${OLDPWD-}; builtin cd -- "$PWD"; OLDPWD=$before; }
_tmfs_prompt() {
  local status=$?
  if shopt -q failglob; then shopt -u failglob; _tmfs_follow; shopt -s failglob; else _tmfs_follow; fi
  return $status
}
[[ ${PROMPT_COMMAND[*]-} == *_tmfs_prompt* ]] || PROMPT_COMMAND=_tmfs_prompt$'\n'${PROMPT_COMMAND-}
""",
    "zsh": _BASH_AND_ZSH
    + r"""
_tmfs_enter() { local here=$PWD; builtin cd -q -- "$OLDPWD" 2>/dev/null; builtin cd -q -- "$here"; }
_tmfs_prompt() { emulate -L zsh -o null_glob; _tmfs_follow; }
autoload -Uz add-zsh-hook compinit
add-zsh-hook precmd _tmfs_prompt
(( $+functions[compdef] )) || compinit -i
""",
    "fish": r"""
function __tmfs_prompt --on-event fish_prompt
    set -l home $HOME/.local/state/tmfs
    test -n "$XDG_STATE_HOME"; and set home $XDG_STATE_HOME/tmfs
    test -n "$TMFS_STATE_DIR"; and set home $TMFS_STATE_DIR
    set -l here (builtin pwd -P 2>/dev/null; or echo $PWD)
    set -l root ''
    set -l state ''
    for sign in $home/*/tracked
        read -lz path <$sign; or continue
        if string match -qr -- '^'(string escape --style=regex -- $path/) "$here/"
            and test (string length -- $path) -gt (string length -- $root)
            set root $path
            set state (string replace -r '/tracked$' '' -- $sign)
        end
    end
    if test -z $root; or test -e $root/.tm/latest
        set -g __tmfs_tried ''
    else if test $root != "$__tmfs_tried"
        command tmfs -C / remount $root >/dev/null
        test -e $root/.tm/latest; or set -g __tmfs_tried $root
    end
    if test $state != "$__tmfs_state"
        set -g __tmfs_state $state
        for name in $__tmfs_exported
            set -eg $name
        end
        set -g __tmfs_exported
        if test -n $state; and test -s $state/variables
            for pair in (string split0 <$state/variables)
                set -l parts (string split -m 1 = -- $pair)
                set -q $parts[1]; and continue
                set -gx $parts[1] $parts[2]
                set -a __tmfs_exported $parts[1]
            end
        end
    end
    # Before version 4, fish's own `test` has no -ef.
    if test -d $PWD; and not command test . -ef $PWD
        builtin cd $PWD
    end
end
""",
}


def shell_init(terminal: Terminal, shell: str) -> Answer:
    if shell not in _SCRIPTS:
        raise TmfsError(
            "BAD_REQUEST", f"tmfs does not know the shell {shell!r}.", f"Choose from {', '.join(_SCRIPTS)}."
        )
    script = _SCRIPTS[shell].lstrip() + completion.completion(terminal, shell).text
    return Answer({"script": script}, script)
