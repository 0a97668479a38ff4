"""The replies of the commands that run in the `tmfs` process itself."""

from typing import NotRequired, TypedDict


class RunReply(TypedDict):
    """The session of the turn, and the command's exit status. It is negative for a signal."""

    session: str
    status: int
    # Why some of the turn's writes may not have been recorded.
    gap: str | None


class DshReply(TypedDict):
    """The workspace and DSH's exit status. Both are missing if DSH was only asked for its help or version."""

    path: NotRequired[str]
    status: NotRequired[int]


class InstallReply(TypedDict):
    """The settings file that was edited, and whether it now loads tmfs."""

    path: str
    installed: bool


class HooksReply(InstallReply):
    """The agent's settings file, and whether it now has the hooks."""

    agent: str
    changed: bool


class UiReply(TypedDict):
    """The dashboard's address, with its token."""

    url: str
    opened: bool


class CompletionReply(TypedDict):
    """A script for a shell."""

    script: str


class CompleteReply(TypedDict):
    """What the last word could become."""

    words: list[str]


class CommandFacts(TypedDict):
    """A command, as an agent lists it."""

    name: str
    summary: str
    usage: str


class AgentCommandsReply(TypedDict):
    """The commands that an agent offers as `/tm-*`."""

    commands: list[CommandFacts]
