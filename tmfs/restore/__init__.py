"""Changing files back. Start at `procedure`.

A `selection` says which work to take out. The pure `planner` gives each path a verdict, from the ledger's
`tracks` and `history`. `planning` adds what only the live system knows, and the `journal` carries it out.
"""
