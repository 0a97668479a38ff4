"""Real DSH and a scripted model damage a scratch project. tmfs then blames, browses and undoes it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripted.dsh import Dsh, next_session
from scripted.model import bash, edit, read, write

PROJECT = {
    "prices.py": "TAX = 0.2\n\n\ndef total(net):\n    return net * (1 + TAX)\n",
    "notes.md": "# Notes\n",
    ".gitignore": ".env\ndata/\n",
    ".env": "DATABASE_URL=the-only-copy\n",
    "data/customers.csv": "id,name\n1,Example Ltd\n",
}


def say(text):
    print(f"\n\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def shell(project, line, check=True):
    print(f"$ {line}", flush=True)
    subprocess.run(line, shell=True, cwd=project, check=check, timeout=120)


def slash(dsh, session, line):
    reply = dsh.slash(session, line)
    print(f"> {line}\n{reply['text']}", flush=True)
    return next_session(reply)


def contents(project):
    files = [path for path in project.rglob("*") if path.is_file() and ".git" not in path.parts]
    return {str(path.relative_to(project)): path.read_text() for path in files}


def show(project, dsh):
    session = dsh.start().new_session()
    say("Turn 1: the agent adds a file and edits another.")
    dsh.turn(
        session,
        "Add a README, and update the tax",
        [write("README.md", "# Shop\n")],
        [read("prices.py")],
        [edit("prices.py", "0.2", "0.25")],
    )
    say("Turn 2: it cleans up with a shell command, and takes ignored files with it.")
    dsh.turn(session, "Clean up", [bash("rm -rf data .env; sed -i 's/1 + TAX/1 - TAX/' prices.py")])
    shell(project, "ls -A")
    damaged = {".gitignore", "README.md", "notes.md", "prices.py"}
    if contents(project).keys() != damaged or "1 - TAX" not in contents(project)["prices.py"]:
        sys.exit(
            "The agent's commands did not run, so there is nothing to undo. `tmfs doctor` tries its sandbox."
        )
    say("Meanwhile you edit a file by hand.")
    shell(project, "echo 'Call the bank.' >> notes.md")
    say("Who did what?")
    for line in ("tmfs list", "tmfs blame prices.py", "tmfs blame .env", "tmfs blame notes.md"):
        shell(project, line)
    say("Every checkpoint is a directory.")
    shell(project, "diff -r .tm/checkpoints/c1 .tm/latest", check=False)
    say("In DSH, take back both turns: the files and the conversation.")
    slash(dsh, slash(dsh, session, "/tm-undo"), "/tm-undo")
    if contents(project) != PROJECT | {"notes.md": "# Notes\nCall the bank.\n"}:
        sys.exit("The project is not as it was. Please report this.")
    say("The project is as it was, .env and data/ included, and your edit is still there.")


def main():
    with tempfile.TemporaryDirectory(prefix="tmfs-demo-") as scratch:
        project = Path(scratch, "shop")
        for name, text in PROJECT.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        os.environ["TMFS_STATE_DIR"] = f"{scratch}/state"
        os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
        say(f"A scratch project in {project}")
        shell(project, "git init -q")
        if subprocess.run(["tmfs", "-C", project, "mount"]).returncode:
            sys.exit("The demo needs a mount.")
        try:
            with Dsh(project, Path(scratch, "dsh")) as dsh:
                show(project, dsh)
        finally:
            subprocess.run(["tmfs", "-C", project, "unmount"], stdout=subprocess.DEVNULL)
    print("For a project of your own: scripts/start DIR")


if __name__ == "__main__":
    main()
