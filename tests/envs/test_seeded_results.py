"""What a seed gives is part of an id's version. Run as a script, this prints the fixture."""

import importlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import metarl_envs

STEPS, LANES = 70, 5
IMPERFECT = {"noise": 0.3, "cost": 0.1}
FAMILIES = [
    *((name, {}) for name in ("TabularMDP", "BernoulliBandit", "GaussianBandit", "GarnetMDP")),
    *((name, {}) for name in ("GridWorld", "VariBADGrid", "DarkRoom", "KeyToDoor", "SemiCircle")),
    ("Navigation2D", {"horizon": 30}),
    ("TabularMDP", {"num_states": 60, "time_feature": True}),
    ("TabularMDP", {"trial_episodes": 2}),
    ("KeyToDoor", {"size": 2, "resample_task": True}),
    ("SemiCircle", {"horizon": 5, "trial_episodes": 3}),
]
GAMES = [
    ("switch_riddle_v0", {}),
    ("switch_riddle_v0", {"num_agents": 4, "message_bits": 2, "self_knowledge": True, **IMPERFECT}),
    ("switch_riddle_v0", {"num_agents": 64, "self_knowledge": True}),
    ("lewis_v0", {}),
    ("lewis_v0", {"length": 3, "num_messages": 3, **IMPERFECT}),
    ("colour_digit_v0", {}),
    ("multi_step_digits_v0", {"split": "test", **IMPERFECT}),
    ("traffic_junction_v0", {}),
    ("traffic_junction_v0", {"level": "hard", "vision": 1}),
    ("predator_prey_v0", {"level": "medium"}),
    *((name, {}) for name in ("levers_v0", "attributes_v0", "tiny_hanabi_v0")),
]


def random_actions(space, rng):
    if space.dtype.kind == "f":
        return 0.4 * rng.random(space.shape) - 0.15
    if isinstance(space, gym.spaces.Box):
        counts = space.high + 1
    else:
        counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
    return (rng.random(space.shape) ** 3 * counts).astype(np.int64)


def gymnasium_steps(env):
    rng = np.random.default_rng(1)
    yield env.reset(seed=2)[0]
    for _ in range(STEPS):
        seen, reward, terminated, truncated, _ = env.step(random_actions(env.action_space, rng))
        yield from (seen, reward, terminated, truncated)
        if hasattr(env, "state"):
            yield env.state()
        if isinstance(env, gym.Env) and terminated:
            yield env.reset()[0]


def pettingzoo_steps(env):
    rng = np.random.default_rng(1)
    env.reset(seed=2)
    for _ in range(STEPS):
        actions = {agent: random_actions(env.action_space(agent), rng) for agent in env.agents}
        for by_agent in env.step(actions)[:4]:
            yield from by_agent.values()
        yield env.state()
        if not env.agents:
            yield from env.reset()[0].values()


def weighted_sum(steps):
    numbers = np.concatenate([np.ravel(part).astype(np.float64) for part in steps])
    return float(numbers @ np.cos(np.arange(len(numbers))))


def results(name, arguments):
    """Of the single env, then of the vector env in both autoreset modes."""
    modes = [{"autoreset_mode": mode, **arguments} for mode in ("NextStep", "SameStep")]
    if (env_id := f"metarl/{name}-v0") in metarl_envs.DISTRIBUTIONS:
        single = gymnasium_steps(gym.make(env_id, **arguments))
        vectors = [gym.make_vec(env_id, LANES, **mode) for mode in modes]
    else:
        game = importlib.import_module(f"metarl_envs.{name}")
        single = pettingzoo_steps(game.parallel_env(**arguments))
        vectors = [game.vector_env(LANES, **mode) for mode in modes]
    return [weighted_sum(steps) for steps in (single, *map(gymnasium_steps, vectors))]


CASES = {f"{name} {arguments}": (name, arguments) for name, arguments in FAMILIES + GAMES}


@pytest.mark.parametrize("case", CASES)
def test_a_seed_gives_the_pinned_episodes(case):
    pinned = json.loads((Path(__file__).parent / "fixtures/seeded-results.json").read_text())
    assert results(*CASES[case]) == pytest.approx(pinned[case], abs=1e-6)


if __name__ == "__main__":
    rows = [f" {json.dumps(name)}: {results(*case)}" for name, case in CASES.items()]
    print("{\n" + ",\n".join(rows) + "\n}")
