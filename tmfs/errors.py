"""The one error family that reaches users."""

import errno
from collections.abc import Iterable
from typing import Any


class TmfsError(Exception):
    """A refusal or failure with a stable code, its cause, and the next step."""

    def __init__(self, code: str, cause: str, hint: str = "", paths: Iterable[str] = ()) -> None:
        super().__init__(f"{cause}\n{hint}" if hint else cause)
        self.code = code
        self.cause = cause
        self.hint = hint
        self.paths = list(paths)
        self.details: dict[str, Any] = {}

    def to_json(self) -> dict[str, Any]:
        text = {"message": str(self), "cause": self.cause, "hint": self.hint}
        return {"code": self.code, **text, "paths": self.paths, **self.details}

    @classmethod
    def from_json(cls, error: dict[str, Any]) -> "TmfsError":
        # An older orchestrator sends only the whole message.
        cause = error.get("cause", error["message"])
        made = cls(error["code"], cause, error.get("hint", ""), error.get("paths", ()))
        made.details = {key: value for key, value in error.items() if key not in made.to_json()}
        return made


def from_os_error(error: OSError) -> TmfsError:
    where = f" ({error.filename!r})" if isinstance(error.filename, str | bytes) else ""
    hint = "Check the free space and permissions of the workspace and the state directory, then try again."
    if error.errno in (errno.EROFS, errno.EPERM):
        hint = f"An agent's sandbox keeps tmfs from its state: if this is one, use your own terminal. {hint}"
    return TmfsError("IO_ERROR", f"{error.strerror or error}{where}.", hint)
