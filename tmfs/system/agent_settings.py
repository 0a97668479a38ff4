"""Where each agent keeps the user's hooks, and what marks tmfs's own among them."""

import os

HOOK_MODULE = "tm_plugin.hooks"
# The variable that moves the agent's directory, the default one, and the file below it.
_FILES = {
    "claude": ("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
    "codex": ("CODEX_HOME", "~/.codex", "hooks.json"),
    "gemini": ("GEMINI_CLI_HOME", "~", ".gemini/settings.json"),
}
AGENTS = tuple(_FILES)


def hooks_file(agent: str) -> str:
    variable, default, name = _FILES[agent]
    return os.path.expanduser(f"{os.environ.get(variable) or default}/{name}")
