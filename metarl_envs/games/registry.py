"""Moved to `adapters.game_registry`."""

from metarl_envs.adapters.game_registry import GAMES, RULES, Forms, register_game, register_games

__all__ = ["GAMES", "RULES", "Forms", "register_game", "register_games"]
