"""Building blocks that every agent shares."""
