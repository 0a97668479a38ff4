"""The `tmfs` program. It imports nothing heavy, so that it starts fast."""
