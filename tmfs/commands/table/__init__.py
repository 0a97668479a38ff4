"""Every command. The command line, `/tm-*`, HTTP, the help and the reference page all derive from this."""

from tmfs.commands.spec import Command
from tmfs.commands.table import (
    agents,
    browsing,
    compatibility,
    effects,
    forks,
    history,
    restoring,
    review,
    tracking,
    trials,
    upkeep,
)

BROWSING = (*browsing.COMMANDS, *compatibility.QUESTIONS)
SECTIONS = {
    "Tracking": tracking.COMMANDS,
    "Agents": agents.COMMANDS,
    "History": history.COMMANDS,
    "Reviewing": review.COMMANDS,
    "Restoring": restoring.COMMANDS,
    "Forks": forks.COMMANDS,
    "Running in forks": trials.COMMANDS,
    "Browsing": BROWSING,
    "External effects": effects.COMMANDS,
    "Upkeep": (*upkeep.COMMANDS, *compatibility.MIGRATIONS),
}
COMMANDS = {command.name: command for section in SECTIONS.values() for command in section}


def agent_commands() -> list[Command]:
    return [command for command in COMMANDS.values() if command.is_offered_by_agents]
