"""The environment variables that mark a process as some tool call's."""

# Set by `tmfs run`. DSH only lets a plugin set names that start with DSH_, hence the second.
RUN_VARIABLE = "TMFS_CALL"
DSH_VARIABLE = "DSH_TM_CALL"
# Set by DSH itself, and all that its persistent shell carries.
DSH_SESSION_VARIABLE = "DSH_SESSION_ID"

# The orchestrator's own stamp. It records its restores itself, so the file server does not.
OWN_STAMP = "tmfs"
