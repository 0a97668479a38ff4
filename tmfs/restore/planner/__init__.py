"""The pure planner: from recorded changes to one verdict for every path. Start at `planner`."""
