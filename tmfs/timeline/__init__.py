"""Capture, checkpoints, turns and attribution."""
