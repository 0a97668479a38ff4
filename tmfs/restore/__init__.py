"""Plans, drift, merges, the journal and applying."""
