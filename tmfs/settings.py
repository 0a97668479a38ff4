"""The values that tune a workspace."""

import os
import re
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

GIB = 1 << 30
DAY_MS = 24 * 3600 * 1000
_REGENERABLE = (
    "node_modules .venv __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .nox .gradle .next .turbo"
)
_CACHE_IN_DEPENDENCIES = re.compile(
    rb"(?:/__pycache__|(?:^|/)node_modules/\.(?:cache|vite|vite-temp))(?:/|\Z)"
)

# For every limit, 0 means none.
Amount = Annotated[int, Meta(ge=0, le=1 << 62)]
Variable = Annotated[str, Meta(pattern=r"^([A-Za-z_][A-Za-z0-9_]*)?\Z")]
Word = Annotated[str, Meta(pattern=r"^[^\s\x00]+\Z")]
Text = Annotated[str, Meta(pattern=r"^[^\x00]+\Z")]
InsidePath = Annotated[str, Meta(pattern=r"^(?!(.*/)?\.\.(/|\Z))(?![./]*\Z)[^\x00*?]+\Z")]
Origin = Annotated[str, Meta(pattern=r"^https?://[^/\s*]+\Z")]
RefPrefix = Annotated[str, Meta(pattern=r"^refs/(?!(heads|tags|remotes)(/|\Z))[\w-]+(/[\w-]+)*\Z")]


class Settings(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Every setting, with its default. docs/settings.md says what each one means."""

    auto_snapshot: bool = True
    auto_pre_command_snapshot: bool = True
    pre_command_tools: tuple[Word, ...] = ()
    pre_command_max_per_turn: Amount = 0
    preserve_paths: tuple[InsidePath, ...] = tuple(_REGENERABLE.split())
    dependency_paths: tuple[InsidePath, ...] = ("node_modules", ".venv", "venv", ".virtualenv")
    native_paths: tuple[InsidePath, ...] = ()
    workspace_lock_timeout_ms: Amount = 10 * 60 * 1000

    restore_mode: Literal["safe", "merge", "force"] = "safe"
    restore_plan_ttl_ms: Amount = 15 * 60 * 1000
    keep_git: bool = False
    preserve_verified_hand_edits_by_default: bool = False
    enable_reflection_advisor: bool = True
    inject_reflection: bool = True

    require_effects_resolved: bool = False
    effect_adapters: dict[Word, Annotated[tuple[Text, ...], Meta(min_length=1)]] = {}
    effect_timeout_ms: Annotated[int, Meta(ge=1, le=DAY_MS)] = 60_000

    shadow_store: bool = True
    ref_prefix: RefPrefix = "refs/dsh-tm"
    auto_prune: bool = True
    retention_max_age_ms: Amount = 90 * DAY_MS
    ledger_max_age_ms: Amount = 30 * DAY_MS
    tool_checkpoint_max_age_ms: Amount = 3 * DAY_MS
    max_snapshots: Amount = 0
    max_storage_bytes: Amount = 0
    max_quarantine_bytes: Amount = 10 * GIB
    max_kept_copy_bytes: Amount = 1 * GIB
    min_free_bytes: Amount = GIB // 2
    max_snapshot_file_bytes: Amount = 0
    max_snapshot_bytes: Amount = 0
    allow_partial_snapshots: bool = False

    state_encryption_key_env: Variable = ""
    state_encryption_previous_key_env: Variable = ""
    shadow_store_encryption_key_env: Variable = ""
    shadow_store_encryption_previous_key_env: Variable = ""
    quarantine_encryption_key_env: Variable = ""
    quarantine_encryption_previous_key_env: Variable = ""

    enable_web_ui: bool = msgspec.field(default=True, name="enableWebUI")
    web_host: Literal["127.0.0.1", "localhost", "::1"] = "127.0.0.1"
    web_port: Annotated[int, Meta(ge=0, le=65535)] = 3088
    web_allowed_origins: tuple[Origin, ...] = ()

    def key_variables(self) -> list[str]:
        """The environment variables that hold keys, which no agent may be given."""
        return sorted(
            {getattr(self, name) for name in self.__struct_fields__ if name.endswith("_key_env")} - {""}
        )


def native_paths(settings: Settings) -> list[bytes]:
    return [os.fsencode(os.path.normpath(path).strip("/")) for path in settings.native_paths]


class _Patterns:
    """Paths from a setting. A bare name matches at any depth, and one with a slash only from the root."""

    def __init__(self, paths: Iterable[str]) -> None:
        patterns = [os.fsencode(re.sub(r"^\./", "/", path)).rstrip(b"/") for path in paths]
        self.names = frozenset(p for p in patterns if b"/" not in p)
        self.paths = tuple(p.lstrip(b"/") + b"/" for p in patterns if b"/" in p)

    def topmost(self, path: bytes) -> bytes | None:
        """The highest match at or above `path`."""
        steps = path.split(b"/")
        if self.names.isdisjoint(steps) and not (path + b"/").startswith(self.paths):
            return None
        above = b""
        for step in steps:
            above += step + b"/"
            if step in self.names or above in self.paths:
                break
        return above[:-1]


class PreservedPaths:
    """Regenerable paths. `path in preserved` says that checkpoints leave it out, unless Git tracks it.

    They are of two kinds. Dependency directories are kept for recent turns, and caches are never kept.
    """

    def __init__(self, settings: Settings) -> None:
        self._preserved = _Patterns(settings.preserve_paths)
        self._dependencies = _Patterns(settings.dependency_paths)

    def __contains__(self, path: bytes) -> bool:
        return self._preserved.topmost(path) is not None

    def dependency_root(self, path: bytes) -> bytes | None:
        """The topmost dependency directory at or above `path`. One that lies in a cache does not count."""
        root = self._dependencies.topmost(path)
        return None if root is None or root.rpartition(b"/")[0] in self else root

    def is_cache(self, path: bytes) -> bool:
        root = self.dependency_root(path)
        if root is None:
            return path in self
        # Bare names do not apply here. A project's own `dist` is a product, but a package's is its code.
        inside = (named for named in self._preserved.paths if len(named) > len(root) + 1)
        return bool(_CACHE_IN_DEPENDENCIES.search(path)) or (path + b"/").startswith(tuple(inside))
