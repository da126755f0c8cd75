"""Finite MDPs and bandits."""
