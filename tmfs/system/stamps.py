"""The environment variables that mark a process as some tool call's."""

# Set by `tmfs run`. DSH only lets a plugin set names that start with DSH_, hence the second.
RUN_VARIABLE = "TMFS_CALL"
DSH_VARIABLE = "DSH_TM_CALL"
# Set by DSH itself, and all that its persistent shell carries.
DSH_SESSION_VARIABLE = "DSH_SESSION_ID"
# Set by Codex itself. A writer's hint is then the call's name after this prefix.
CODEX_CALL_VARIABLE = "CODEX_TOOL_CALL_ID"
CALL_HINT_PREFIX = "call:"

# Starts the stamp of a call that its agent carries out in its own process, and that may write anywhere.
IN_PROCESS_PREFIX = "self-"
# Starts the stamp of a call whose background job carries none, and is known by its first process.
JOB_PREFIX = "job-"

# The orchestrator's own stamp. It records its restores itself, so the file server does not.
OWN_STAMP = "tmfs"


def of_job(pid: int, started: int) -> str:
    return f"{JOB_PREFIX}{pid}-{started}"
