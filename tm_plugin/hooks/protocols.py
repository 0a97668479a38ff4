"""What differs between the agents: where their settings are, and what they call things."""

from typing import NamedTuple

MODULE = "tm_plugin.hooks"
# A hook gives up by itself, before the agent has to end it.
HOOK_SECONDS = 25
_AGENT_WAITS_SECONDS = HOOK_SECONDS + 5
# The most that Codex allows a hook while the user is leaving or interrupting.
_BRIEF_SECONDS = 3


class Protocol(NamedTuple):
    """How one agent configures and calls its hooks."""

    title: str
    # The settings file is at `settings`, below the directory in this variable or else the default one.
    home_variable: str
    default_home: str
    settings: str
    # The agent's events, each with its `Event.kind` of tmfs.protocol.requests.
    events: dict[str, str]
    # Tools that need no checkpoint. One that starts a subagent is among them: the subagent's calls are reported.
    read_only: str
    after_install: str
    # The agent sets it to the project's directory. Unlike the payload's `cwd`, it stays put when the model changes directory.
    project_variable: str = ""
    # What its transcript says when the user interrupts, for an agent that has no event for that.
    interruption: str = ""
    # A tool that runs alone, and has no closing event when it fails.
    solitary_tool: str = ""
    timeouts_per_second: int = 1

    def timeout(self, event: str) -> int:
        seconds = _BRIEF_SECONDS if event in ("SessionEnd", "Interrupt") else _AGENT_WAITS_SECONDS
        return seconds * self.timeouts_per_second


_COMMON_EVENTS = {
    "UserPromptSubmit": "prompt",
    "PreToolUse": "call",
    "PostToolUse": "result",
    "SubagentStop": "idle",
    "Stop": "stop",
    "SessionEnd": "exit",
}

PROTOCOLS = {
    "claude": Protocol(
        "Claude Code",
        "CLAUDE_CONFIG_DIR",
        "~/.claude",
        "settings.json",
        _COMMON_EVENTS | {"PostToolUseFailure": "result", "PostToolBatch": "idle", "StopFailure": "stop"},
        "Read Glob Grep LSP WebFetch WebSearch ToolSearch TodoWrite AskUserQuestion Agent Task TaskCreate "
        "TaskGet TaskList TaskUpdate TaskOutput ListAgents SendMessage EnterPlanMode ExitPlanMode",
        "Restart Claude Code if it is running.",
        project_variable="CLAUDE_PROJECT_DIR",
        interruption='"role":"user","content":[{"type":"text","text":"[Request interrupted by user',
    ),
    "codex": Protocol(
        "Codex",
        "CODEX_HOME",
        "~/.codex",
        "hooks.json",
        _COMMON_EVENTS | {"Interrupt": "stop"},
        "view_image update_plan web_search request_user_input spawn_agent wait_agent send_input close_agent",
        "Start Codex and trust them in /hooks: until then it skips them.",
        solitary_tool="apply_patch",
    ),
    "gemini": Protocol(
        "Gemini CLI",
        "GEMINI_CLI_HOME",
        "~",
        ".gemini/settings.json",
        {
            "BeforeAgent": "prompt",
            "BeforeTool": "call",
            "AfterTool": "result",
            "AfterAgent": "stop",
            "SessionEnd": "exit",
        },
        "read_file read_many_files list_directory glob grep_search web_fetch google_web_search write_todos "
        "update_topic ask_user invoke_agent activate_skill list_background_processes read_background_output",
        "Restart Gemini CLI if it is running. It skips them in any folder that you have not trusted, a fork too.",
        project_variable="GEMINI_PROJECT_DIR",
        interruption='"type":"info","content":"Request cancelled."',
        timeouts_per_second=1000,
    ),
}
