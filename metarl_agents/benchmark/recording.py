"""Keeping every step that is played, in the layout of `Trajectories`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import flatten
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from metarl_agents.benchmark.lanes import Lanes, Outcome
from metarl_agents.benchmark.plans import Arrays
from metarl_agents.rl.spaces import Mask


def _rows(space: Space[Any], batch: Any, count: int | None) -> NDArray[Any]:
    """A new array (lanes, ...) of a batch, or with `count` None of one value."""
    if space.shape is not None:
        return np.array([batch] if count is None else batch, space.dtype)
    each = [batch] if count is None else iterate(batch_space(space, count), batch)
    return np.stack([np.asarray(flatten(space, value)) for value in each])


class Tape:
    """The steps of `count` lanes, or of one env, copied before an agent can change them."""

    def __init__(self, observations: Space[Any], actions: Space[Any], count: int | None) -> None:
        self._observations, self._actions, self._count = observations, actions, count
        self._steps: list[tuple[Any, ...]] = []
        self._finals: dict[int, NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self._steps)

    def look(self, observations: Any, masks: Mask | None) -> None:
        """What the next action is chosen on."""
        self._seen = _rows(self._observations, observations, self._count), masks

    def add(self, actions: Any, rewards: Any, done: Any, arrived: Any) -> None:
        ended = np.array(done, bool, ndmin=1)
        if ended.any():
            self._finals[len(self._steps)] = _rows(self._observations, arrived, self._count)[ended]
        actions, paid = _rows(self._actions, actions, self._count), np.array(rewards, ndmin=1)
        self._steps.append((*self._seen, actions, paid.astype(np.float32), ended))

    def arrays(self, episodes: int) -> Arrays:
        """The first so many episodes of each lane, (lanes, steps, ...)."""
        seen, masks, *rest = zip(*self._steps, strict=True)
        names = "observations", "actions", "rewards", "dones"
        arrays = {k: np.stack(v, axis=1) for k, v in zip(names, (seen, *rest), strict=True)}
        if given := [np.atleast_2d(mask) for mask in masks if mask is not None]:
            full = (np.ones_like(given[0]) if m is None else np.atleast_2d(m) for m in masks)
            arrays["masks"] = np.stack(list(full), axis=1)
        dones, shown = arrays["dones"], arrays["observations"]
        index = np.cumsum(dones, axis=1, dtype=np.int32) - dones
        finals = np.zeros((len(dones), episodes + 1, *shown.shape[2:]), shown.dtype)
        for step, arrived in self._finals.items():
            lanes = np.flatnonzero(dones[:, step])
            finals[lanes, np.minimum(index[lanes, step], episodes)] = arrived
        if (past := index >= episodes).any():
            index[past] = -1
            for array in arrays.values():
                array[past] = 0
        return {**arrays, "episodes": index, "final_observations": finals[:, :episodes]}


class RecordedLanes:
    """`Lanes` that begin a new tape at each reset."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self.count, self.masks = lanes, lanes.count, lanes.masks
        self.observation_space, self.action_space = lanes.observation_space, lanes.action_space
        self.tapes: list[Tape] = []

    def reset(self, seed: int, episodes: int) -> Any:
        self.tapes.append(Tape(self.observation_space, self.action_space, self.count))
        return self._look(self._lanes.reset(seed, episodes))

    def step(self, actions: Any) -> Outcome:
        outcome = self._lanes.step(actions)
        self.tapes[-1].add(actions, outcome.rewards, outcome.done, outcome.arrived)
        self._look(outcome.observations)
        return outcome

    def _look(self, observations: Any) -> Any:
        self.masks = self._lanes.masks
        self.tapes[-1].look(observations, self.masks)
        return observations


class RecordedEnv:
    """The `reset` and `step` of one env, on one tape."""

    def __init__(self, env: Any, tape: Tape) -> None:
        self._env, self._tape = env, tape

    def reset(self) -> Any:
        returned = self._env.reset()
        self._tape.look(returned[0], getattr(self._env, "mask", None))
        return returned

    def step(self, action: Any) -> Any:
        observation, reward, done, *_ = returned = self._env.step(action)
        self._tape.add(action, reward, done, observation)
        self._tape.look(observation, getattr(self._env, "mask", None))
        return returned


def end_to_end(rounds: Sequence[Arrays], num_tasks: int) -> Arrays:
    """Rounds of one episode a lane, as each task's episodes one after another."""
    parts, played = [], 0
    for arrays in rounds:
        lanes = len(arrays["episodes"]) // num_tasks
        numbers = (played + np.arange(len(arrays["episodes"])) % lanes).astype(np.int32)
        episodes = np.where(arrays["episodes"] < 0, np.int32(-1), numbers[:, None])
        numbered = {**arrays, "episodes": episodes}
        parts.append({k: v.reshape(num_tasks, -1, *v.shape[2:]) for k, v in numbered.items()})
        played += lanes
    whole = {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
    finals, padding = whole.pop("final_observations"), whole["episodes"] < 0
    order = np.argsort(padding, axis=1, kind="stable")[:, : (~padding).sum(axis=1).max()]
    rows = np.arange(num_tasks)[:, None]
    return {**{k: v[rows, order] for k, v in whole.items()}, "final_observations": finals}


def with_optimal_actions(arrays: Arrays, policy: Any) -> Arrays:
    """Add what `policy`, which knows the tasks, does after each episode's steps so far."""
    if policy is None:
        return arrays
    optimal, episodes = np.zeros_like(arrays["actions"]), arrays["episodes"]
    steps, earned = np.zeros(len(optimal), int), np.zeros(len(optimal))
    for step in range(optimal.shape[1]):
        playing = episodes[:, step] >= 0
        optimal[playing, step] = policy(arrays["observations"][:, step], steps, earned)[playing]
        going_on = playing & ~arrays["dones"][:, step]
        steps, earned = (steps + 1) * going_on, (earned + arrays["rewards"][:, step]) * going_on
    return {**arrays, "optimal_actions": optimal}
