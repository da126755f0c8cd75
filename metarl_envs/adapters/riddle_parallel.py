"""Kept until the registry asks `twin`."""

from metarl_envs.switch_riddle_v0 import ParallelRiddle

__all__ = ["ParallelRiddle"]
