"""A point that looks for a goal in the plane."""
