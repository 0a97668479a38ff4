"""The command table, and the handlers that the orchestrator runs."""
