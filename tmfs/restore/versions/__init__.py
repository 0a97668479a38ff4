"""What a file held at each moment, read only when it is needed."""
