"""Reading a moment as people give it: `today`, `2h` or a date."""

import re
from datetime import datetime, time, timedelta

from tmfs.errors import TmfsError

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_DAYS_BACK = {"today": 0, "yesterday": 1}


def moment_of(given: str, now: datetime) -> float:
    """In seconds since the epoch. A date or a time with no zone is local."""
    text = given.strip().lower()
    if text in _DAYS_BACK:
        return datetime.combine(now.date() - timedelta(_DAYS_BACK[text]), time()).timestamp()
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)[ .]?([a-z]+)(?:[ .]ago)?", text):
        for unit, seconds in _UNITS.items():
            if unit.startswith(match[2]):
                return now.timestamp() - float(match[1]) * seconds
    try:
        if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}", text):
            return datetime.combine(now.date(), time.fromisoformat(text.zfill(5))).timestamp()
        return datetime.fromisoformat(text.upper()).timestamp()
    except (ValueError, OverflowError):
        hint = "Give today, yesterday, a span such as 30m, 2h or 3d, a time such as 14:30, or a date such as 2026-05-17."
        raise TmfsError("BAD_REQUEST", f"{given[:50]!r} is not a time.", hint) from None
