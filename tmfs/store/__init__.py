"""Content: the two engines, trees over them, and the quarantine."""
