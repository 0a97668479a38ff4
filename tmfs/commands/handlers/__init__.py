"""The functions that the orchestrator runs for each command."""
