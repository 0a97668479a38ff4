"""Projects, their workspaces and forks, and mounting them."""
