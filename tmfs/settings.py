"""The values that tune a workspace."""

import os
from typing import Literal

import msgspec

GIB = 1 << 30


class Settings(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    restore_mode: str = "safe"
    restore_plan_ttl_ms: int = 15 * 60 * 1000
    preserve_paths: tuple[str, ...] = (
        "node_modules",
        ".venv",
        "__pycache__",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".tox",
        ".nox",
        ".gradle",
        ".next",
        ".turbo",
    )
    max_quarantine_bytes: int = 10 * GIB
    max_kept_copy_bytes: int = 1 * GIB
    min_free_bytes: int = GIB // 2
    ref_prefix: str = "refs/dsh-tm"
    enable_reflection_advisor: bool = True
    inject_reflection: bool = True
    enable_web_ui: bool = msgspec.field(default=True, name="enableWebUI")
    web_host: Literal["127.0.0.1", "localhost", "::1"] = "127.0.0.1"
    web_port: int = 3088
    web_allowed_origins: tuple[str, ...] = ()


class PreservedPaths:
    """Regenerable paths, which are neither captured nor kept unless Git tracks them.

    A bare name matches at any depth; one with a slash is relative to the workspace.
    """

    def __init__(self, settings: Settings) -> None:
        patterns = [os.fsencode(path) for path in settings.preserve_paths]
        self._names = frozenset(p.rstrip(b"/") for p in patterns if b"/" not in p.rstrip(b"/"))
        self._paths = tuple(p.strip(b"/") + b"/" for p in patterns if b"/" in p.rstrip(b"/"))

    def __contains__(self, path: bytes) -> bool:
        return not self._names.isdisjoint(path.split(b"/")) or (path + b"/").startswith(self._paths)
