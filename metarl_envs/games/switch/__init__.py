"""The switch riddle."""
