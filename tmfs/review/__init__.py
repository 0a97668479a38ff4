"""Looking back at the agent's work."""
