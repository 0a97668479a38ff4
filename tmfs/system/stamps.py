"""The environment variables that mark a process as some tool call's."""

# `tmfs run` sets the first. The DSH plugin sets the second, since its names must start with DSH_.
RUN_VARIABLE = "TMFS_CALL"
DSH_VARIABLE = "DSH_TM_CALL"
# DSH sets this itself. Its persistent shell carries no other mark.
DSH_SESSION_VARIABLE = "DSH_SESSION_ID"
# Set by Codex itself. A writer's hint is then the call's name after this prefix.
CODEX_CALL_VARIABLE = "CODEX_TOOL_CALL_ID"
CALL_HINT_PREFIX = "call:"

# The prefix of a stamp for a call that runs in the agent's own process, and may write anywhere.
IN_PROCESS_PREFIX = "self-"
# The prefix of a stamp for a background job that carries no variable, and is known by its first process.
JOB_PREFIX = "job-"

# The orchestrator's own stamp. It records its restores itself, so the file server does not.
OWN_STAMP = "tmfs"


def of_job(pid: int, started: int) -> str:
    return f"{JOB_PREFIX}{pid}-{started}"


# A command that runs in a throwaway fork has that fork's path here. Whatever it leaves running is ended.
THROWAWAY_VARIABLE = "TMFS_THROWAWAY"
