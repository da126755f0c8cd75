"""Seeding the generators that `reset(seed=...)` does not reach."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from metarl_agents.rl.running import layers
from metarl_envs.streams import reseeded

_NUMPY: Any = np.random.mtrand._rand  # what `np.random.uniform` and the like draw from


@contextmanager
def seeded(
    envs: Sequence[Any], rng: np.random.Generator, np_random: bool = False
) -> Iterator[None]:
    """Seed the global generators and those that the envs hold, and put them back afterwards.

    Left alone, they would give each agent other tasks, or every lane, split and run the same.
    `np_random` adds Gymnasium's own, for an env whose reset ignores its seed.
    """
    held = [item for env in envs for layer in layers(env) for item in vars(layer).items()]
    own = [v.np_random if isinstance(v, gym.Space) else v for k, v in held if k != "_np_random"]
    own += [env.np_random for env in envs if np_random and isinstance(env, gym.Env)]
    kinds = np.random.Generator | np.random.RandomState | random.Random
    with ExitStack() as stack:
        for each in (random, _NUMPY, *(each for each in own if isinstance(each, kinds))):
            stack.enter_context(reseeded(each, seed := int(rng.integers(2**31))))
        # No draw is spent on torch's, so whether it is loaded changes nothing else.
        if torch := sys.modules.get("torch"):
            torchs = (each for each in own if isinstance(each, torch.Generator))
            for offset, each in enumerate((torch.default_generator, *torchs), 1):
                stack.callback(each.set_state, each.get_state())
                each.manual_seed(seed + offset)
        yield
