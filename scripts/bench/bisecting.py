"""A step of `tmfs bisect`, against the checkout that `git bisect` makes. Neither includes the user's command."""

import statistics
from pathlib import Path

from bench.checkpoints import FIVE, edit_script
from bench.harness import Tracked, in_turns, sh, show, timed

TURNS, CULPRIT, BUG = 64, 23, "a planted bug"


def steps(bench):
    bench.fresh_state()
    for size in ("8k", "80k"):
        compare(bench, size, bench.tree(size), bench.tree(size, "tmfs"))


def compare(bench, size, bare, own):
    """Both get the same history, in which each turn or commit edits five files."""
    space, clone = Tracked(bench, own), bench.scratch()
    sh(["git", "clone", "-q", "--shared", bare, clone])
    good, mounts = space.do("checkpoint")["id"], []
    for turn in range(1, TURNS + 1):
        script = edit_script() + f"; echo '// {BUG}' >> {FIVE[0]}" * (turn == CULPRIT)
        space.turn(script)
        sh(f"{script}; git commit -qam 'turn {turn}'", clone)

    def verdict(top):
        return "bad" if BUG in Path(top, FIVE[0]).read_text() else "good"

    def tmfs():
        step, taken = {}, []
        mounts.append(timed(lambda: step.update(space.do("bisect-begin", good=good))))
        while step["place"]:
            given = {"token": step["token"], "verdict": verdict(step["place"]["cwd"])}
            taken.append(timed(lambda given=given: step.update(space.do("bisect-next", **given))))
        assert step["result"]["culprit"]["turn"] == CULPRIT
        return statistics.median(taken[:-1])  # The last only reports.

    def git():
        said, taken = [sh(f"git bisect start HEAD HEAD~{TURNS}", clone)], []
        while "is the first bad commit" not in said[-1]:
            words = ["git", "bisect", verdict(clone)]
            taken.append(timed(lambda words=words: said.append(sh(words, clone))))
        assert f"turn {CULPRIT}\n" in said[-1]
        sh("git bisect reset", clone)
        return statistics.median(taken[:-1])

    times = in_turns({"tmfs": tmfs, "git bisect": git}, 5)
    show(f"bisect step, {size}", times, faster=times["git bisect"] / times["tmfs"])
    show("  once for each bisect", {"mounting the fork": statistics.median(mounts)})
