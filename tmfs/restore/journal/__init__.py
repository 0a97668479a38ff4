"""Carrying out a plan, so that a crash leaves the old files or the new. Start at `journal`."""
