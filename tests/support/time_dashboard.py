"""Times the dashboard on a long history: PYTHONPATH=tests:scripts .venv/bin/python -m support.time_dashboard"""

import os
import statistics
import tempfile
import time
from collections import defaultdict

from support import trees
from support.browser import chromium, new_page
from support.space import Space

CHECKPOINTS, FILES, RUNS = 5_000, 10_000, 5
APPEARS = "selector => new Promise(function look(done) { document.querySelector(selector) ? done() : setTimeout(look, 5, done) })"
SCROLL = """async (list) => {
    const start = performance.now()
    for (let frame = 0; frame < 100; frame++) {
        list.scrollTop += 150
        await new Promise(requestAnimationFrame)
    }
    list.scrollTop = 0
    return (performance.now() - start) / 100
}"""


def build_history(space):
    with space.connect() as connection:
        for number in range(CHECKPOINTS):
            (space / f"f{number % 20}.py").write_text(f"x = {number}\n")
            connection.call("command", name="checkpoint", cwd=str(space.path))
    space.agent(
        f"for n in $(seq 0 99); do mkdir d$n; for m in $(seq {FILES // 100}); do echo $n $m > d$n/$m; done; done"
    )


def measure(page, url):
    def until(selector):
        page.evaluate(APPEARS, selector)
        return (time.monotonic() - start) * 1000

    start = time.monotonic()
    page.goto(url, wait_until="commit")
    yield "the graph is drawn", until(".entry")
    yield "so are the large change and its first diff", until(".code .added")
    yield "a frame, scrolling the graph", page.locator(".timeline .list").evaluate(SCROLL)
    yield "a frame, scrolling the files", page.locator(".file-pane .list").evaluate(SCROLL)
    start = time.monotonic()
    page.keyboard.press("u")
    yield "the preview of undoing it", until("dialog .change")


def main():
    with tempfile.TemporaryDirectory() as directory:
        os.environ["TMFS_STATE_DIR"] = f"{directory}/state"
        space, times = Space(f"{directory}/work"), defaultdict(list)
        trees.build(space.path, {"a.py": "a\n"})
        space.do("mount")
        try:
            build_history(space)
            with chromium() as browser:
                for _ in range(RUNS):
                    with new_page(browser) as page:
                        for what, milliseconds in measure(page, space.do("status")["dashboard"]):
                            times[what].append(milliseconds)
        finally:
            space.cli("unmount")
    for what, found in times.items():
        print(f"{statistics.median(found):6.0f} ms  {what}")


if __name__ == "__main__":
    main()
