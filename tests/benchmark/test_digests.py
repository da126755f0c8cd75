from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents.benchmark.digests import digest, held_out


@dataclass
class Goal:
    place: float


def test_checksums_stay_as_they_were_released():
    tasks = [{"goal": np.arange(3.0)}, (1, "a" * 99, None), {2.5}, Goal(0.5)]
    assert digest(tasks)[:16] == "5e4539fdedd4debf"


@pytest.mark.parametrize("as_task", [float, Goal, lambda x: {"goal": np.full(2, x)}])
@pytest.mark.parametrize(("pool", "expected"), [(50, False), (2000, False), (2**50, True)])
def test_tasks_from_a_fixed_pool_are_not_held_out(as_task, pool, expected):
    def draw(count, seed):
        return [as_task(x) for x in np.random.default_rng(seed).integers(pool, size=count)]

    assert held_out(draw(100, 99), draw) is expected


@pytest.mark.parametrize(("family", "expected"), [("DarkRoom", True), ("VariBADGrid", False)])
def test_our_own_families_are_judged_alike(family, expected):
    sample = gym.make(f"metarl/{family}-v0").unwrapped.sample_tasks
    tasks = sample(100, seed=0, split="test")
    assert held_out(tasks, lambda count, seed: sample(count, seed=seed, split="train")) is expected
