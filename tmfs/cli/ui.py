"""`tmfs ui`: opening the dashboard."""

import hmac
import time
import urllib.parse
import webbrowser

from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError

TICKET_SECONDS = 60


def ticket(token: str, issued: int) -> str:
    """Make a short-lived, single-use stand-in for the token, since every user can read a browser's command line."""
    return f"{issued}.{hmac.digest(token.encode(), str(issued).encode(), 'sha256').hex()}"


def ui(terminal: Terminal, no_open: bool = False) -> Answer:
    status = terminal.command("status").data
    if status["mode"] == "off":
        raise TmfsError(
            "NOT_A_WORKSPACE",
            "tmfs is not tracking this directory, so there is no dashboard.",
            "Run `tmfs mount` in the project's top directory, or name it with -C DIR.",
        )
    if (url := status["dashboard"]) is None:
        raise TmfsError(
            "DASHBOARD_OFF",
            "The dashboard is switched off, or could not get a port.",
            f"Run `tmfs config enableWebUI true`. If it is true, {status['log']} has the cause.",
        )
    origin, _, token = url.partition("/?token=")
    query = urllib.parse.urlencode(
        {"ticket": ticket(token, time.time_ns()), "workspace": status["workspace"]}
    )
    opened = not no_open and webbrowser.open(f"{origin}/open?{query}")
    lead = "Opened" if opened else "The dashboard is at"
    return Answer({"url": url, "opened": opened}, url if no_open else f"{lead} {url}")
