"""Changing files back. Start at `procedure`.

A `selection` says which work to take out. The pure `planner` gives each path a verdict, over the file's
`versions`. `planning` adds what only the live system knows, and the `journal` carries the plan out.
"""
