"""The orchestrator process and its socket."""
