"""What tmfs needs from the operating system, with no knowledge of workspaces."""
