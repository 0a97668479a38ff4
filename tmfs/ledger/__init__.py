"""Facts: the SQLite database, and the spool that feeds it."""
