"""A fork's files: what it changed, layered over the checkpoint that it was made from."""
