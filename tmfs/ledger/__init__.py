"""The ledger: a SQLite database of writes, turns and checkpoints, and the spool that feeds it."""
