"""The ignore rules, against Git's own."""

import os
import random
import subprocess

from support import trees

from tmfs.git.ignore_rules import Rules

PIECES = [
    "a",
    "b",
    ".x",
    "*",
    "*",
    "?",
    "/",
    "/",
    "[ab]",
    "[!a]",
    "[a-c]",
    "[[:digit:]]",
    "\\*",
    "\\ ",
    " ",
    "[",
    "é",
    "#",
    "!",
]
NAMES = ["a", "b", "ab", "a.x", "1", "*", "a ", "é", "#a", "!a", os.fsdecode(b"\xff")]


def ignored(text, path):
    rules, names = Rules().adding(text), os.fsencode(path).split(b"/")
    for depth, name in enumerate(names, 1):
        if rules.ignore(name, depth < len(names)):
            return True
        rules = rules.inside(name)
    return False


def test_random_rules_agree_with_git(tmp_path):
    chance, paths = random.Random(1), []
    for directory in ("", "d/", "ba/", "ba/aa/", "d/ba/aa/"):
        paths += [directory + name for name in NAMES]
    trees.build(tmp_path / "r", dict.fromkeys(paths, ""))
    trees.git(tmp_path / "r", "init", "-q")
    for _ in range(400):
        lines = [
            chance.choice(["", "", "!", "/", "**/", "ba/**/", "!d/"])
            + "".join(chance.choices(PIECES, k=chance.randint(1, 3))).replace("**", "*")
            + chance.choice(["", "", "/", "/**", "\r"])
            for _ in range(chance.randint(1, 4))
        ]
        text = chance.choice([b"", b"\xef\xbb\xbf"]) + "\n".join([*lines, ""]).encode()
        (tmp_path / "r/.gitignore").write_bytes(text)
        listed = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-standard"], cwd=tmp_path / "r")
        assert {p for p in paths if not ignored(text, p)} == set(os.fsdecode(listed).split("\0")) & set(
            paths
        ), text
