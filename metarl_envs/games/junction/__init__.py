"""The traffic junction."""
