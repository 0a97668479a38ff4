"""The sessions, turns and tool calls of agents, and what their models are told."""
