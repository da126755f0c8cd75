"""Agents, the benchmark and start-up. Torch loads only inside the cases that need it."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import metarl_agents
from benchmarks.speed.env_cases import BANDIT, MDP, Case, case, counted
from benchmarks.speed.timing import Work
from metarl_agents.interface import Step
from metarl_envs import (
    TabularDynamics,
    register_distribution,
    switch_riddle_v0,
    traffic_junction_v0,
)

NAVIGATION = "metarl/Navigation2D-v0"


def _learning(agent: Any, iterations: int) -> Work:
    return counted(partial(agent.learn, iterations), iterations)


def maml(env_id: str, sizes: dict[str, int], wrapped: bool = False, **settings: Any) -> Work:
    env = gym.make(env_id, **sizes)
    env = gym.wrappers.TransformReward(env, float) if wrapped else env
    return _learning(metarl_agents.MAML(env, **settings), 1 if env_id == NAVIGATION else 5)


def maml_own_network() -> Work:
    """The reference network as a module of the user's, which gets no low-rank steps."""
    from metarl_agents import CategoricalMLPPolicy

    class Own(CategoricalMLPPolicy): ...

    return maml(MDP, {}, preset="reference", policy=Own(10, 5, (100, 100)))


def _env_steps(agent: Any) -> Work:
    def iteration() -> int:
        before = agent.env_steps
        return int(agent.learn(1).env_steps - before)

    return iteration


def memory(name: str, env_id: str, episodes: int) -> Work:
    return _env_steps(getattr(metarl_agents, name)(gym.make(env_id), trial_episodes=episodes))


def team(name: str, **settings: Any) -> Work:
    return _env_steps(getattr(metarl_agents, name)(traffic_junction_v0.parallel_env(), **settings))


def trial(name: str) -> Work:
    """A new agent plays ten MDP episodes. Its `observe` and the env's step are timed too."""
    env = gym.make(MDP)
    trained = getattr(metarl_agents, name)(env, trial_episodes=10, tasks=16).learn(1)

    def play() -> None:
        agent = trained.agent(env)
        for _ in range(10):
            seen, done = env.reset()[0], False
            while not done:
                after, reward, done, *_ = env.step(action := agent.act(seen))
                agent.observe(Step(seen, action, reward, after, done))
                seen = after

    return counted(play, 100)


@dataclass(frozen=True)
class TwoArms:
    """gymnax's bandit, whose arms pay with chances 0.1 and 0.9."""

    def dynamics(self) -> TabularDynamics:
        return TabularDynamics(1, 2, horizon=1, bernoulli=True)

    def sample(self, rng: np.random.Generator, count: int) -> dict[str, Any]:
        good = rng.integers(2, size=(count, 1, 1)) == np.arange(2)
        return {"transitions": np.ones((*good.shape, 1)), "rewards_mean": 0.1 + 0.8 * good}


def two_arms() -> Work:
    """As `jax_ppo.three_runs`: seeds 0 to 2, each until a batch earns 87 in 100 pulls."""
    register_distribution("mine/TwoArms-v0", TwoArms)

    def three_runs() -> None:
        for seed in range(3):
            agent = metarl_agents.RL2(gym.make("mine/TwoArms-v0"), trial_episodes=100, seed=seed)
            while agent.learn(1).metrics[-1]["trial_return"] < 87:
                if agent.progress == 1:
                    raise RuntimeError(f"seed {seed} has not reached 87")

    return counted(three_runs, 3)


def comm(name: str, count: int, wrapped: bool = False, **settings: Any) -> Work:
    from pettingzoo.utils import BaseParallelWrapper

    env = switch_riddle_v0.parallel_env(num_agents=count)
    agent = getattr(metarl_agents, name)(BaseParallelWrapper(env) if wrapped else env, **settings)
    return _learning(agent, 100)


def speakers() -> Work:
    from mpe2 import simple_reference_v3

    return _learning(metarl_agents.RIAL(simple_reference_v3.parallel_env(), num_messages=10), 2)


def adapting(env_id: str) -> Work:
    env = gym.make(env_id)
    return counted(partial(metarl_agents.MAML(env).adapt, env))


def acting(env_id: str) -> Work:
    env = gym.make(env_id)
    return counted(partial(metarl_agents.MAML(env).adapt(env).act, env.reset()[0]))


def playing(name: str, count: int) -> Work:
    env, team = switch_riddle_v0.parallel_env(num_agents=count), metarl_agents.load(name).team()

    def game() -> int:
        days, (observations, _) = 0, env.reset()
        team.reset()
        while env.agents:
            days, observations = days + 1, env.step(team.act(observations))[0]
        return days

    return game


class FirstAction:
    def __init__(self, spec: Any, rng: Any) -> None: ...
    def observe(self, step: Any) -> None: ...
    def act(self, observation: Any) -> int:
        return 0


def evaluating(agent: Any, episodes: int, tasks: int) -> Work:
    call = partial(metarl_agents.evaluate, agent, f"mdp-{episodes}-v0", num_tasks=tasks)
    return counted(call, 10 * episodes * tasks)


def recording() -> Work:
    call = partial(metarl_agents.evaluate, "psrl", "mdp-10-v0", num_tasks=1000, record=True)
    return counted(call, 100_000)


def sb3(lanes: int, riddle: bool = False) -> Work:
    from metarl_envs.sb3 import BatchedVecEnv

    envs = switch_riddle_v0.vector_env(lanes) if riddle else gym.make_vec(MDP, lanes)
    adapter, actions = BatchedVecEnv(envs), envs.action_space.sample().ravel() // 2 * 2
    adapter.reset()

    def episodes() -> None:
        for _ in range(30):
            adapter.step(actions)

    return counted(episodes, 30 * lanes)


def starting(*arguments: str) -> Work:
    command = [sys.executable, *arguments]
    return counted(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))


def cases() -> Iterator[Case]:
    for lanes in (16, 1024):
        yield case(f"SB3 adapter, MDP {lanes}", "steps", sb3, lanes)
    yield case("SB3 adapter, riddle 1024", "days", sb3, 1024, riddle=True)
    for label, env_id in (("TabularMDP", MDP), ("navigation", NAVIGATION)):
        for preset in ("reference", "default"):
            yield case(f"MAML {preset}, {label}", "iterations", maml, env_id, {}, preset=preset)
        yield case(f"adapt, {label}", "calls", adapting, env_id)
        yield case(f"act, {label}", "calls", acting, env_id)
    reference = partial(maml, MDP, preset="reference")
    yield case("MAML reference, 300 tasks", "iterations", reference, {}, tasks=300)
    yield case("MAML reference, 100 states", "iterations", reference, {"num_states": 100})
    yield case("MAML reference, 500 states", "iterations", reference, {"num_states": 500})
    yield case("MAML reference, own network", "iterations", maml_own_network)
    yield case("MAML reference, wrapped env", "iterations", reference, {}, wrapped=True)
    for name in ("RL2", "RL3"):
        for label, env_id, episodes in (("10 pulls", BANDIT, 10), ("10 MDP episodes", MDP, 10)):
            yield case(f"{name} default, {label}", "steps", memory, name, env_id, episodes)
        yield case(f"agent().act, {name}", "steps", trial, name)
    yield case("RL2 default, two arms to 87", "runs", two_arms)
    for name in ("IPPO", "IC3Net"):
        yield case(f"{name} default, junction easy", "steps", team, name)
    yield case("IC3Net at its sizes", "steps", team, "IC3Net", width=128, batch_size=25, epochs=1)
    for name in ("RIAL", "DIAL"):
        for preset in ("reference", "default"):
            for count in (3, 4):
                label = f"{name} {preset}, {count} prisoners"
                # The peer's test games are left out of its timing, and so are our scores.
                scoring = {"score_every": 10**9} if preset == "reference" else {}
                yield case(label, "epochs", comm, name, count, preset=preset, **scoring)
    yield case("RIAL default, 7 prisoners", "epochs", comm, "RIAL", 7)
    yield case("RIAL default, wrapped riddle", "epochs", comm, "RIAL", 3, wrapped=True)
    yield case("RIAL default, simple_reference", "epochs", speakers)
    yield case("team.act, rial-switch-4", "days", playing, "rial-switch-4", 4)
    for episodes, tasks in ((10, 7000), (100, 500)):
        size = f"{tasks} tasks of {episodes} episodes"
        yield case(f"evaluate plain, {size}", "steps", evaluating, FirstAction, episodes, tasks)
        yield case(f"evaluate batched, {size}", "steps", evaluating, "random", episodes, tasks)
    yield case("evaluate psrl, recorded", "steps", recording)
    for module in ("gymnasium", "metarl_envs"):
        yield case(f"import {module}", "starts", starting, "-c", f"import {module}")
    for command in ("--help", "list"):
        yield case(f"metarl {command}", "starts", starting, "-m", "metarl_agents", command)
