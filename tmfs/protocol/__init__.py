"""What the processes of tmfs say to each other."""
