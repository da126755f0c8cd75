"""Drive plain and batched agents through all their episodes on each task."""

from typing import Any

import numpy as np

from metarl_agents.baselines import Baseline
from metarl_agents.benchmark.failures import Foul, blame
from metarl_agents.benchmark.sitting import Chunk, Lanes, Sitting
from metarl_agents.interface import Spec, Step
from metarl_agents.results.statistics import Floats
from metarl_envs.tasks.records import Tasks

BATCH = 1024
"""The most tasks that a batched agent plays at once."""


def play(factory: Any, sitting: Sitting, episodes: int, noiseless: range = range(0)) -> Floats:
    """The return of every episode, (tasks, episodes).

    The `noiseless` episodes of a tabular task count each action's mean reward instead of the one
    that the agent saw: the same expectation, with a narrower interval.
    """
    if "rewards_mean" not in sitting.tasks.arrays:
        noiseless = range(0)
    if not getattr(factory, "batched", False):
        return _play_plain(factory, sitting, episodes, noiseless)
    chunks = sitting.chunks(BATCH)
    return np.concatenate([_play_batched(factory, sitting, episodes, noiseless, c) for c in chunks])


def _states(observations: Any, tasks: Tasks) -> Any:
    return observations[..., : tasks.rewards_mean.shape[1]].argmax(axis=-1)


def _spec(sitting: Sitting, env: Any, episodes: int, num_tasks: int | None) -> Spec:
    spaces = env.observation_space, env.action_space
    return Spec(*spaces, env.horizon, episodes, num_tasks, sitting.suite.name, env.distribution)


def _play_plain(factory: Any, sitting: Sitting, episodes: int, noiseless: range) -> Floats:
    """One task after another, so that agents may share a model and reset it when built."""
    env = sitting.suite.make_env()
    spec, rng = _spec(sitting, env, episodes, None), sitting.stream("agent")
    spec.action_space.seed(sitting.seed_for("action space"))  # `sample()` is repeatable too
    env.reset(seed=sitting.seed_for("noise"))
    reset, step = env.reset, env.step
    plan = [episode in noiseless for episode in range(episodes)]
    returns = np.empty((len(sitting.tasks), episodes))
    for chunk in sitting.chunks(64):
        for index, task in enumerate(env.each_task(chunk.tasks), chunk.first):
            totals: list[float] = []
            steps = 0
            try:
                agent = factory(spec, rng)
                act, observe = agent.act, agent.observe
                for by_means in plan:
                    observation, total, steps, done = reset()[0], 0.0, 0, False
                    while not done:
                        state = _states(observation, chunk.tasks) if by_means else 0
                        action = act(observation)
                        try:
                            following, reward, done, _truncated, _info = step(action)
                        except (TypeError, ValueError) as error:
                            raise Foul(f"chose an illegal action: {error}") from None
                        total += task.rewards_mean.item(state, int(action)) if by_means else reward
                        observe(Step(observation, action, reward, following, done))
                        observation = following
                        steps += 1
                    totals.append(total)
            except (Exception, SystemExit) as error:
                place = f"task {index}, episode {len(totals)}, step {steps}"
                raise blame(sitting.name, place, error) from error
            returns[index] = totals
    return returns


def _play_batched(
    factory: Any, sitting: Sitting, episodes: int, noiseless: range, chunk: Chunk
) -> Floats:
    """All in lockstep. A task whose episodes end early plays on, unscored, until all are done."""
    count, lanes = len(chunk.tasks), Lanes(sitting.suite, chunk)
    spec = _spec(sitting, sitting.suite.make_env(), episodes, count)
    spec.action_space.seed(sitting.seed_for("action space", chunk.first))
    rng = sitting.stream("agent", chunk.first)
    observations = lanes.reset(sitting.seed_for("noise", chunk.first))
    returns = np.zeros((episodes + 1, count))  # the last row takes the unscored episodes
    columns, episode, running = np.arange(count), np.zeros(count, int), np.zeros(count)
    behind = steps = 0  # the episode of the slowest task, and the steps since it changed
    try:
        told = isinstance(factory, Baseline) and factory.needs_tasks
        agent = factory(spec, rng, chunk.tasks) if told else factory(spec, rng)
        while behind < episodes:
            states = _states(observations, chunk.tasks) if behind in noiseless else None
            actions = agent.act(observations)
            following, rewards, done, arrived = lanes.step(actions)
            if states is None:
                running += rewards
            else:
                running += chunk.tasks.rewards_mean[columns, states, np.asarray(actions)]
            if done.any():
                returns[episode, columns] = running
                running[done] = 0.0
                episode = np.minimum(episode + done, episodes)
            agent.observe(Step(observations, np.asarray(actions), rewards, arrived, done))
            observations, slowest = following, int(episode.min())
            behind, steps = slowest, steps + 1 if slowest == behind else 0
    except (Exception, SystemExit) as error:
        raise blame(sitting.name, f"{chunk}, episode {behind}, step {steps}", error) from error
    return returns[:episodes].T
