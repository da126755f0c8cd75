"""The envs and solvers, through each public interface. Resets are timed but never counted."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from benchmarks.speed.timing import Work
from metarl_agents.baselines import BASELINES
from metarl_envs import (
    DISTRIBUTIONS,
    SwitchRules,
    colour_digit_v0,
    exact,
    lewis_v0,
    multi_step_digits_v0,
    switch_riddle_v0,
)

MDP, BANDIT = "metarl/TabularMDP-v0", "metarl/BernoulliBandit-v0"
STEPS = 50


class Case(NamedTuple):
    name: str
    unit: str
    prepare: Callable[[], Work]


def case(name: str, unit: str, prepare: Callable[..., Work], *given: Any, **named: Any) -> Case:
    return Case(name, unit, partial(prepare, *given, **named))


def counted(call: Callable[[], object], units: int = 1) -> Work:
    def work() -> int:
        call()
        return units

    return work


def _random_actions(space: gym.Space[Any], count: int = STEPS) -> list[Any]:
    space.seed(0)
    drawn = [space.sample() for _ in range(count)]
    return [action if action.shape else int(action) for action in drawn]


def single(env_id: str, **arguments: Any) -> Work:
    env = gym.make(env_id, **arguments)
    env.reset(seed=0)
    actions = _random_actions(env.action_space, 1000)

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return work


def _batched(envs: Any, mode: AutoresetMode, count: int = STEPS) -> Work:
    envs.reset(seed=0)
    batches = _random_actions(envs.action_space, count)

    def work() -> int:
        steps = len(batches) * envs.num_envs
        for actions in batches:
            terminated = envs.step(actions)[2]
            if mode is AutoresetMode.NEXT_STEP:
                steps -= np.count_nonzero(terminated)
            elif mode is AutoresetMode.DISABLED and terminated.any():
                envs.reset(options={"reset_mask": terminated})
        return int(steps)

    return work


def vector(
    env_id: str,
    lanes: int,
    mode: AutoresetMode = AutoresetMode.SAME_STEP,
    tasks: int | None = None,
    **arguments: Any,
) -> Work:
    envs: Any = gym.make_vec(env_id, lanes, autoreset_mode=mode, **arguments)
    envs.unwrapped.set_tasks(envs.unwrapped.sample_tasks(tasks or lanes))
    return _batched(envs, mode, 100 if "trial_episodes" in arguments else STEPS)  # whole trials


def synchronous(env_id: str, lanes: int) -> Work:
    return _batched(gym.make_vec(env_id, lanes, "sync"), AutoresetMode.NEXT_STEP)


def games(lanes: int, mode: AutoresetMode = AutoresetMode.SAME_STEP, **arguments: Any) -> Work:
    return _batched(switch_riddle_v0.vector_env(lanes, autoreset_mode=mode, **arguments), mode)


def other_game(module: Any, lanes: int) -> Work:
    mode = AutoresetMode.SAME_STEP
    return _batched(module.vector_env(lanes, autoreset_mode=mode), mode)


def parallel(count: int) -> Work:
    env = switch_riddle_v0.parallel_env(num_agents=count)
    env.reset(seed=0)
    rows = np.random.default_rng(0).integers(4, size=(1000, count)).tolist()
    days = [dict(zip(env.agents, row, strict=True)) for row in rows]

    def work() -> int:
        for actions in days:
            env.step(actions)
            if not env.agents:
                env.reset()
        return len(days)

    return work


def aec(count: int) -> Work:
    env = switch_riddle_v0.env(num_agents=count)

    def game() -> None:
        env.reset()
        for _ in env.agent_iter():
            env.step(None if env.last()[2] else 2)

    return counted(game, env.max_cycles)


def sampling(count: int, **arguments: Any) -> Work:
    env: Any = gym.make(MDP, **arguments)
    return counted(lambda: env.sample_tasks(count), count)


def setting(count: int, **arguments: Any) -> Work:
    env: Any = gym.make(MDP, **arguments) if count == 1 else gym.make_vec(MDP, count, **arguments)
    tasks = env.sample_tasks(count)
    call = partial(env.set_task, tasks[0]) if count == 1 else partial(env.set_tasks, tasks)
    return counted(call, count)


def solving(solver: Callable[..., object], count: int, **arguments: Any) -> Work:
    env: Any = gym.make(MDP, **arguments)
    return counted(partial(solver, env.sample_tasks(count), 10), count)


def making(**arguments: Any) -> Work:
    def first_step() -> None:
        env = gym.make(MDP, **arguments)
        env.reset(seed=0)
        env.step(0)

    return counted(first_step)


def scoring(count: int) -> Work:
    rules = SwitchRules(count)
    return counted(partial(exact.team_value, BASELINES["last-day"].strategy(rules), rules))


def cases() -> Iterator[Case]:
    for env_id in [*DISTRIBUTIONS, "FrozenLake-v1"]:
        yield case(f"make {env_id}", "steps", single, env_id)
    for states in (100, 1000):
        yield case(f"make MDP, {states} states", "steps", single, MDP, num_states=states)
        yield case(
            f"make_vec MDP 1024, {states} states, 4 tasks",
            *("steps", vector, MDP, 1024),
            tasks=4,
            num_states=states,
        )
    for env_id in DISTRIBUTIONS:
        robot = ".mujoco." in DISTRIBUTIONS[env_id].__module__
        sizes = (1, 32, 1024, 16384, 65536) if env_id in (MDP, BANDIT) else (64 if robot else 1024,)
        for lanes in sizes:
            yield case(f"make_vec {env_id} {lanes}", "steps", vector, env_id, lanes)
    yield case("SyncVectorEnv HalfCheetah-v5 64", "steps", synchronous, "HalfCheetah-v5", 64)
    for states in (1024, 4096):
        yield case(
            f"gym.make, {states} states, 15 actions",
            "envs",
            making,
            num_states=states,
            num_actions=15,
        )
    for lanes in (1024, 65536):
        yield case(f"make_vec MDP {lanes}, one task", "steps", vector, MDP, lanes, tasks=1)
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED):
        yield case(f"make_vec MDP 1024, {mode.value}", "steps", vector, MDP, 1024, mode)
        yield case(f"make_vec bandit 1024, {mode.value}", "steps", vector, BANDIT, 1024, mode)
        yield case(f"riddle vector 1024, {mode.value}", "days", games, 1024, mode)
    for label, wrapped in {
        "resample_task": {"resample_task": True},
        "trials of 10": {"trial_episodes": 10},
    }.items():
        yield case(f"make MDP, {label}", "steps", single, MDP, **wrapped)
        yield case(f"make_vec MDP 1024, {label}", "steps", vector, MDP, 1024, **wrapped)
    for lanes in (1, 32, 1024, 16384, 65536):
        yield case(f"riddle vector {lanes}", "days", games, lanes)
    for count in (7, 32):
        yield case(f"riddle vector 1024, {count} prisoners", "days", games, 1024, num_agents=count)
    for module in (lewis_v0, colour_digit_v0, multi_step_digits_v0):
        name = module.__name__.rpartition(".")[2]
        yield case(f"{name} vector 1024", "steps", other_game, module, 1024)
    for count in (3, 32):
        yield case(f"riddle Parallel, {count} prisoners", "days", parallel, count)
        yield case(f"riddle AEC, {count} prisoners", "days", aec, count)
    for count, states in ((1, 10), (1024, 10), (10240, 10), (30, 100), (1, 1000)):
        size = f"{count} of {states} states"
        yield case(f"sample_tasks {size}", "tasks", sampling, count, num_states=states)
        yield case(f"set_task(s) {size}", "tasks", setting, count, num_states=states)
        yield case(
            f"optimal_values {size}",
            "tasks",
            solving,
            exact.optimal_values,
            count,
            num_states=states,
        )
    yield case("uniform_values 1024 of 10 states", "tasks", solving, exact.uniform_values, 1024)
    for count in (3, 4, 8):
        yield case(f"team_value, {count} prisoners", "teams", scoring, count)
