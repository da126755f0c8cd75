"""Task distributions and the switch riddle."""
