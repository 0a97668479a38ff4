"""The file server. Views say what each request means, and one adapter connects them to FUSE."""
