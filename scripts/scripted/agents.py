"""Running Claude Code, Codex and Gemini CLI without a terminal, against the scripted model."""

import json
import os
import subprocess
import uuid
from pathlib import Path
from typing import ClassVar

from scripted.model import Model, prompt


class Agent:
    """A context manager. `home` is a scratch directory outside the workspace."""

    name = package = ""

    def __init__(self, program, cwd, home):
        self.program, self.cwd, self.home = str(program), Path(cwd), Path(home)
        self.model = Model()
        self.turns = 0
        self.session = None
        # No key or setting of the user's gets in, and the proxy keeps any other request on loopback.
        self.env = {name: os.environ[name] for name in ("PATH", "TMFS_STATE_DIR") if name in os.environ}
        self.env |= {"HOME": str(home), "SHELL": "/bin/bash", "NO_PROXY": "127.0.0.1"}
        self.env |= {"HTTPS_PROXY": self.model.url, "HTTP_PROXY": self.model.url}
        self.env["PATH"] = f"{os.path.dirname(self.program)}:{self.env['PATH']}"
        self.settings = self.home / f".{self.name}"
        self.settings.mkdir(parents=True, exist_ok=True)
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.model.close()

    def background(self, command):
        return self.shell(command, **self.in_background)

    def turn(self, words, *steps):
        """One prompt, in the same session as those before."""
        command = [self.program, *self.arguments(prompt(words, *steps))]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        self.turns += 1
        return subprocess.run(command, cwd=self.cwd, env=self.env, **options)


class Claude(Agent):
    name, package = "claude", "@anthropic-ai/claude-code@2.1.358"
    in_background: ClassVar = {"run_in_background": True}

    def configure(self):
        self.session = str(uuid.uuid4())
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def arguments(self, text):
        session = ["--resume" if self.turns else "--session-id", self.session]
        allowed = ["--permission-mode", "default", "--allowedTools", "Bash,Write,Edit"]
        return ["--print", text, *session, *allowed]

    def shell(self, command, **more):
        return "Bash", {"command": command, **more}

    def create(self, path, line):
        return "Write", {"file_path": str(self.cwd / path), "content": f"{line}\n"}

    def change(self, path, old, new):
        """The steps that replace a line."""
        target = {"file_path": str(self.cwd / path)}
        return [("Read", target)], [("Edit", target | {"old_string": old, "new_string": new})]


class Codex(Agent):
    name, package = "codex", "@openai/codex@0.177.4"
    in_background: ClassVar = {"yield_time_ms": 250}

    def configure(self):
        (self.settings / "config.toml").write_text(f"""
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, remote_plugin = false, apps = false, daemon_auto_start = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{self.model.url}", wire_api = "responses" }}
""")

    def arguments(self, text):
        # There is no terminal in which to approve the hooks, and the only ones here are tmfs's.
        resume = ["resume", self.session or "--last"] * bool(self.turns)
        return ["exec", "--dangerously-bypass-hook-trust", *resume, text]

    def shell(self, command, **more):
        return "exec_command", {"cmd": command, "login": False, **more}

    def create(self, path, line):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n"

    def change(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return ([("apply_patch", patch)],)


class Gemini(Agent):
    name, package = "gemini", "@google/gemini-cli@0.72.0"
    in_background: ClassVar = {"is_background": True}

    def configure(self):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "scripted"}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        (self.settings / "settings.json").write_text(json.dumps(settings))
        (self.settings / "trustedFolders.json").write_text(json.dumps({str(self.cwd): "TRUST_FOLDER"}))

    def arguments(self, text):
        resume = ["--resume", "latest"] * bool(self.turns)
        return ["--model", "gemini-2.5-flash", "--yolo", *resume, "--prompt", text]

    def shell(self, command, **more):
        return "run_shell_command", {"command": command, **more}

    def create(self, path, line):
        return "write_file", {"file_path": path, "content": f"{line}\n"}

    def change(self, path, old, new):
        edit = {"file_path": path, "instruction": "scripted", "old_string": old, "new_string": new}
        return ([("replace", edit)],)


AGENTS = {agent.name: agent for agent in (Claude, Codex, Gemini)}
