"""Families of tasks. Each folder has one family's tasks, rules, exact values and frames."""
