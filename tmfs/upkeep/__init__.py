"""Keeping the history small and sound: retention, pruning, checks and encryption."""
