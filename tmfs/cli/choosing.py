"""`tmfs revert -p`: choosing hunks one by one."""

import sys
from typing import Any

from tmfs.cli.terminal import Answer, Terminal
from tmfs.commands.render.text import BOLD, CYAN, GREEN, RED, paint
from tmfs.errors import TmfsError
from tmfs.paths import printable

_STYLES = {"+": GREEN, "-": RED, "@": CYAN}
_KEYS = "y: revert it, n: keep it, a: revert it and the rest of its file, d: keep those, q: keep all the rest"


def revert(terminal: Terminal, patch: bool = False, **arguments: Any) -> Answer:
    if not patch:
        return terminal.command("revert", **arguments)
    if arguments.keys() & {"all", "hunks"}:
        cause = "-p asks about the hunks of one turn or call."
        raise TmfsError("BAD_REQUEST", cause, "Leave out --all and --hunk.")
    shown = terminal.command("show", **{k: v for k, v in arguments.items() if k in ("paths", "turn", "call")})
    if not (chosen := _choose(shown.data["hunks"])):
        cause = "No hunk was chosen." if shown.data["hunks"] else "That work has no hunks."
        return Answer({"changes": [], "left": []}, f"{cause} Nothing was changed.")
    # The agent may have made another turn while the user chose.
    turn = {} if "call" in arguments else {"turn": shown.data["turn"]}
    return terminal.command("revert", **arguments | turn, hunks=chosen)


def _choose(hunks: list[dict[str, str]]) -> list[str]:
    """The questions go to standard error, so that `--json` still prints one object."""
    chosen, for_files, color = list[str](), dict[str, str](), Terminal.has_color(sys.stderr)
    for number, hunk in enumerate(hunks, 1):
        if (answer := for_files.get(hunk["path"])) is None:
            for line in hunk["patch"].split("\n")[:-1]:
                style = BOLD if line.startswith(("diff ", "--- ", "+++ ")) else _STYLES.get(line[:1], "")
                print(paint(style, printable(line.removesuffix("\r")), color), file=sys.stderr)
            answer = _ask(f"({number}/{len(hunks)}) Revert this hunk [y,n,a,d,q,?]? ")
        if answer == "q":
            break
        if answer in "ad":
            for_files[hunk["path"]] = answer
        if answer in "ya":
            chosen.append(hunk["id"])
    return chosen


def _ask(question: str) -> str:
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if (answer := line.strip().lower()[:1] if line else "q") and answer in "ynadq":
            return answer
        print(_KEYS, file=sys.stderr)
