"""Giving a run's running statistics, such as `NormalizeObservation`'s, to a caller's env."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym

from metarl_agents.rl import running


@contextmanager
def lend_statistics(statistics: running.State, env: Any, reads_rewards: bool) -> Iterator[None]:
    """Play inside does not move them. The env keeps them, for an adapted policy to act on."""
    with ExitStack() as stack:
        for holder in _holders(statistics, env):
            ours, theirs = statistics, running.read(holder)
            if not reads_rewards:  # any scale of rewards will do
                ours = {k: v for k, v in ours.items() if k in theirs or k.startswith("obs")}
            running.write(holder, theirs | ours)
            stack.enter_context(running.kept(holder))
        yield


def _holders(statistics: running.State, env: Any) -> list[Any]:
    if getattr(env, "has_statistics", False):  # the benchmark has given them
        return []
    if not isinstance(env, gym.vector.VectorEnv):
        return [env] if isinstance(env, gym.Env) else []
    if running.read(env) or not statistics:
        return [env] if statistics else []
    if isinstance(env.unwrapped, gym.vector.AsyncVectorEnv):
        raise ValueError(
            "the statistics of wrappers such as NormalizeObservation cannot be given to envs "
            "in other processes; use a SyncVectorEnv"
        )
    return list(getattr(env.unwrapped, "envs", [env]))
