"""Square rooms with hidden cells to find."""
