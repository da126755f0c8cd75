import importlib.util

import numpy as np
import pytest

from metarl_envs.adapters.noise import Noise

collect_ignore_glob = [] if importlib.util.find_spec("jaxmarl") else ["test_*.py"]


class SameDraws:
    """A NumPy env's generator, which draws what a JAX env does from the key last given to `use`."""

    def use(self, key):
        from metarl_envs.jax.generator import KeyGenerator

        self.generator = KeyGenerator(key)
        return key

    def __getattr__(self, name):
        sampler = getattr(self.generator, name)
        return lambda *arguments, **keywords: np.array(sampler(*arguments, **keywords))


@pytest.fixture
def same_draws(monkeypatch):
    """Single envs then take their noise from it, step by step and not in blocks."""
    draws = SameDraws()

    def take(noise):
        return [np.asarray(part).tolist() for part in noise._draw(draws, ())]

    monkeypatch.setattr(Noise, "take", take)
    monkeypatch.setattr(Noise, "rng", property(lambda _: draws, lambda *_: None), raising=False)
    return draws
