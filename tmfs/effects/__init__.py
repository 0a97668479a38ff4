"""Effects outside the files: noticing them, and having adapters reverse them."""
