"""The file server: views with no FUSE in them, under one pyfuse3 adapter."""
