"""The Lewis signalling game."""
