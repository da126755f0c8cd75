"""MAML on a trial: every episode counts, and a step is taken after each round of `episodes`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from metarl_agents.interface import Step
from metarl_agents.maml.acting import TaskActor
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.spaces import MASK_KEY
from metarl_envs.checks import fits

if TYPE_CHECKING:
    from metarl_agents.maml.learner import Learner


class Player:
    """Plays `count` tasks in lockstep. Their episodes, and so their rounds, may end apart."""

    def __init__(self, learner: "Learner", count: int, rng: np.random.Generator) -> None:
        self._learner, self._rng = learner, rng
        with learner.working():
            start = learner.initial_policies(count)
        own = {name: start.per_task(name).clone() for name in start.adapting}
        self._policies = replace(start, own=own)
        self._actor = TaskActor(self._policies, rng)
        self._step, self._episode, self._round = np.zeros((3, count), np.int64)
        self._played: dict[str, NDArray[Any]] = {}  # as in `Episodes`

    def act(self, observations: Any, masks: Any = None) -> NDArray[Any]:
        spaces = self._learner.spaces
        inputs, legal = spaces.encode(observations), spaces.mask(observations, {MASK_KEY: masks})
        actions = self._actor.act(inputs[:, None], None if legal is None else legal[:, None])[:, 0]
        self._record(observations=inputs, actions=actions, masks=legal)
        return spaces.decode(actions)

    def observe(self, step: Step) -> None:
        done = np.asarray(step.done, np.bool_)
        self._record(rewards=np.asarray(step.reward, float), alive=np.ones_like(done), ends=done)
        self._step = np.where(done, 0, self._step + 1)
        self._episode += done
        full = self._episode == self._learner.config.episodes
        for index in np.unique(self._round[full]).tolist():
            self._adapt(np.flatnonzero(full & (self._round == index)), index)
        self._round += full

    def _record(self, **columns: NDArray[Any] | None) -> None:
        count, lanes, steps = len(self._step), self._learner.config.episodes, self._step.max() + 1
        for name, values in columns.items():
            if values is None:
                continue
            kept = self._played.get(name, np.empty((count, 0, lanes, *values.shape[1:])))
            if (length := kept.shape[1]) < steps:
                fits("the episodes' observations", 2 * int(steps) * lanes * values.size)
                grown = np.full((count, 2 * steps, *kept.shape[2:]), name == "masks", values.dtype)
                grown[:, :length] = kept
                self._played[name] = kept = grown
            kept[np.arange(count), self._step, self._episode] = values

    def _adapt(self, tasks: NDArray[np.intp], index: int) -> None:
        learner, steps = self._learner, self._played["alive"][tasks].any((0, 2)).sum()
        episodes = Episodes(**{name: kept[tasks, :steps] for name, kept in self._played.items()})
        chosen = torch.from_numpy(tasks.astype(np.int64))
        with learner.working():
            adapted = learner.adapted(learner.weigh(self._policies[chosen], episodes), index)
        for name, value in self._policies.own.items():
            value[chosen] = adapted.per_task(name)
        for name, kept in self._played.items():
            kept[tasks] = name == "masks"
        self._episode[tasks], self._actor = 0, TaskActor(self._policies, self._rng)
