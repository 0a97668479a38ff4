"""Finding what has changed in a workspace, reading it into a tree, and deciding who wrote it."""
