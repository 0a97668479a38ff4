"""Making a plan: the planner's verdicts, checked against the live system. Start at `planning`."""
