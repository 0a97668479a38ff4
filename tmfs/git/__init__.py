"""The user's own Git repositories: their state and their ignore rules."""
