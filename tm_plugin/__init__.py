"""The parts of tmfs that agents touch."""
