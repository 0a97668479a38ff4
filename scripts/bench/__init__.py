"""tmfs against its peers. Each group is a function that prints rows of times and ratios."""
