"""Runs that releases 0.1 and 0.2 made, with what each release's `adapt` gave for them."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import load

RUNS = sorted((Path(__file__).parent / "maml").iterdir())


def adapted(agent, steps):
    """Discrete actions' probabilities at the start, or continuous actions along a line."""
    env = gym.make(agent.record.env.id, **agent.record.env.arguments)
    env.unwrapped.set_task(env.unwrapped.sample_tasks(1, seed=3)[0])
    start, _ = env.reset(seed=0)
    policy = agent.adapt(env, steps=steps, seed=1)
    if isinstance(env.action_space, gym.spaces.Discrete):
        return np.ravel(policy.probabilities(start[None]))
    return np.ravel([policy.act(np.float32([x, -x])) for x in np.linspace(-1, 1, 10)])


@pytest.mark.parametrize("run", RUNS, ids=lambda path: path.name)
def test_a_stored_run_adapts_as_it_did_and_trains_on(run, tmp_path):
    load(run).save(tmp_path)
    for agent in (load(run), load(tmp_path)):
        for steps, expected in json.loads((run / "adapted.json").read_text()).items():
            np.testing.assert_allclose(adapted(agent, int(steps)), expected, atol=1e-3)
    before = agent.policy.layer1.weight.detach().clone()
    assert agent.learn().iteration == len(agent.metrics) == 4
    assert not agent.policy.layer1.weight.equal(before)
