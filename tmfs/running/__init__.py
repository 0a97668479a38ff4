"""Running the user's commands in forks. This is the caller's side, and needs only the standard library."""
