"""Moving checkpoints out of a project and into one, as archives and bundles."""
