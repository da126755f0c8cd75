"""Agents, the benchmark and start-up. Torch loads only inside the cases that need it."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym

import metarl_agents
from benchmarks.speed.env_cases import BANDIT, MDP, Case, case, counted
from benchmarks.speed.timing import Work
from metarl_envs import switch_riddle_v0

NAVIGATION = "metarl/Navigation2D-v0"


def _learning(agent: Any, iterations: int) -> Work:
    return counted(partial(agent.learn, iterations), iterations)


def maml(env_id: str, sizes: dict[str, int], wrapped: bool = False, **settings: Any) -> Work:
    env = gym.make(env_id, **sizes)
    env = gym.wrappers.TransformReward(env, float) if wrapped else env
    return _learning(metarl_agents.MAML(env, **settings), 5)


def maml_own_network() -> Work:
    """The reference network as a module of the user's, which gets no low-rank steps."""
    from metarl_agents import CategoricalMLPPolicy

    class Own(CategoricalMLPPolicy): ...

    return maml(MDP, {}, preset="reference", policy=Own(10, 5, (100, 100)))


def memory(name: str, env_id: str, episodes: int) -> Work:
    agent = getattr(metarl_agents, name)(gym.make(env_id), trial_episodes=episodes)

    def iteration() -> int:
        before = agent.env_steps
        return int(agent.learn(1).env_steps - before)

    return iteration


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
    for module in ("gymnasium", "metarl_envs"):
        yield case(f"import {module}", "starts", starting, "-c", f"import {module}")
    for command in ("--help", "list"):
        yield case(f"metarl {command}", "starts", starting, "-m", "metarl_agents", command)
