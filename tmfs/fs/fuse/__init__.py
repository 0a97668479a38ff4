"""The file server process, and the only code that speaks FUSE."""
