"""Cooperative games. Each folder has one game's rules, channel, exact values and frames."""
