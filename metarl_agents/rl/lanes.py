"""A user's envs side by side in one process, driven by `reset` and `step` alone.

An env is never stepped after its last episode. Only rewards, endings and masks are read from
what it returns, so `info` may hold anything.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl.spaces import Inputs, Mask, Spaces
from metarl_agents.rl.tasks import set_task


class Trial(NamedTuple):
    """What one lane is to play."""

    seed: int
    task: tuple[Any, ...] = ()
    """The task, in a tuple since it may be any object; empty for the env's current one."""
    episodes: int = 1


class Frame(NamedTuple):
    """All lanes after a reset or a step. Games have an axis of agents in the first three."""

    observations: Inputs
    playing: Mask
    masks: Mask | None
    rewards: NDArray[np.float64]
    ends: Mask
    """Whether the step ended an episode. If another follows, `observations` are its first."""
    arrivals: Inputs | None = None
    """Where the step led, if that differs from `observations` in any lane."""


class Lanes(Protocol):
    def reset(self, trials: Sequence[Trial]) -> Frame: ...

    def step(self, actions: NDArray[Any]) -> Frame: ...


LanesOf = Callable[[Sequence[Any]], Lanes]


def stacked_masks(masks: Sequence[Mask | None], shape: tuple[int, ...]) -> Mask | None:
    """None if all are; otherwise a missing mask allows everything."""
    if all(mask is None for mask in masks):
        return None
    return np.stack([np.ones(shape, np.bool_) if mask is None else mask for mask in masks])


class EnvLanes:
    """Gymnasium envs. Actions are as a policy samples them."""

    def __init__(
        self,
        envs: Sequence[Any],
        spaces: Spaces,
        set_task: Callable[[Any, Any], None] = set_task,
    ) -> None:
        self._envs, self._spaces, self._set_task = envs, spaces, set_task

    def reset(self, trials: Sequence[Trial]) -> Frame:
        count = len(trials)
        self._left = [trial.episodes for trial in trials]
        self._rows = np.zeros((count, self._spaces.input_size), np.float32)
        self._masks: list[Mask | None] = [None] * count
        for lane, (env, trial) in enumerate(zip(self._envs, trials, strict=True)):
            for task in trial.task:
                self._set_task(env, task)
            self._look(lane, *_returned(env.reset(seed=trial.seed), "reset", 2))
        return self._frame(np.zeros(count), np.zeros(count, np.bool_), {})

    def step(self, actions: NDArray[Any]) -> Frame:
        left, decoded = self._left, self._spaces.decode(actions)
        rewards, ends, finals = np.zeros(len(left)), np.zeros(len(left), np.bool_), {}
        for lane, env in enumerate(self._envs):
            if not left[lane]:
                continue
            seen, reward, terminated, truncated, info = _returned(
                env.step(decoded[lane]), "step", 5
            )
            rewards[lane] = reward if isinstance(reward, float) else np.asarray(reward).item()
            if terminated or truncated:
                ends[lane] = True
                left[lane] -= 1
                if left[lane]:
                    finals[lane] = self._spaces.encode_one(seen)
                    seen, info = env.reset()
            self._look(lane, seen, info)
        return self._frame(rewards, ends, finals)

    def _look(self, lane: int, seen: Any, info: Any) -> None:
        self._rows[lane] = self._spaces.encode_one(seen)
        self._masks[lane] = self._spaces.mask(seen, info) if self._left[lane] else None

    def _frame(self, rewards: Any, ends: Mask, finals: Mapping[int, Inputs]) -> Frame:
        masks = stacked_masks(self._masks, (self._spaces.output_size,))
        if masks is not None:
            self._spaces.check_playable(masks)
        arrivals = self._rows.copy() if finals else None
        if arrivals is not None:
            arrivals[list(finals)] = list(finals.values())
        return Frame(self._rows.copy(), np.array(self._left) > 0, masks, rewards, ends, arrivals)


class GameLanes:
    """PettingZoo Parallel envs. Actions (games, agents) number each agent's joint choices.

    An agent plays while it is among `env.agents` and has not been terminated or truncated.
    The team's reward is the mean over the agents that the env pays.
    """

    def __init__(self, envs: Sequence[Any], spaces: Mapping[Any, Spaces]) -> None:
        self._envs, self._spaces = envs, spaces
        self._seats = {agent: seat for seat, agent in enumerate(spaces)}
        self._size = max(each.input_size for each in spaces.values())
        self._choices = max(each.joint_size for each in spaces.values())

    def reset(self, trials: Sequence[Trial]) -> Frame:
        self._players: list[list[Any]] = [[] for _ in trials]
        self._done: list[set[Any]] = [set() for _ in trials]
        self.given: list[Any] = [None] * len(trials)
        """Each game's latest observations and infos, as the env gave them."""
        self._blank()
        for game, (env, trial) in enumerate(zip(self._envs, trials, strict=True)):
            self._look(game, *_returned(env.reset(seed=trial.seed), "reset", 2))
        return self._frame(np.zeros(len(trials)), np.zeros(len(trials), np.bool_))

    def step(self, actions: NDArray[Any]) -> Frame:
        rewards, running = np.zeros(len(actions)), self._playing.any(1)
        self._blank()
        for game, row in enumerate(actions.tolist()):
            if not self._players[game]:
                continue
            chosen = {
                agent: self._spaces[agent].decode_joint(row[self._seats[agent]])
                for agent in self._players[game]
            }
            seen, paid, *flags, infos = _returned(self._envs[game].step(chosen), "step", 5)
            rewards[game] = sum(map(float, paid.values())) / max(len(paid), 1)
            self._done[game] |= {agent for each in flags for agent in each if each[agent]}
            self._look(game, seen, infos)
        return self._frame(rewards, running & (self._playing.sum(1) == 0))

    def _blank(self) -> None:
        self._playing = np.zeros((len(self._players), len(self._seats)), np.bool_)
        self._rows = np.zeros((*self._playing.shape, self._size), np.float32)
        self._masks: Mask | None = None

    def _look(self, game: int, seen: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self.given[game] = seen, infos
        listed, done = self._envs[game].agents, self._done[game]
        done.intersection_update(listed)  # one who has left may come back
        self._players[game] = [agent for agent in listed if agent not in done]
        for agent in self._players[game]:
            if agent not in self._seats or agent not in seen:
                raise ValueError(
                    f"{agent!r} is among the env's agents, so it must be among its "
                    "possible_agents and have an observation"
                )
            seat, spaces = self._seats[agent], self._spaces[agent]
            self._playing[game, seat] = True
            self._rows[game, seat, : spaces.input_size] = spaces.encode_one(seen[agent])
            if (mask := spaces.mask(seen[agent], infos.get(agent))) is not None:
                spaces.check_playable(mask)
                if self._masks is None:
                    self._masks = np.ones((*self._playing.shape, self._choices), np.bool_)
                self._masks[game, seat, : spaces.joint_size] = spaces.joint_mask(mask)

    def _frame(self, rewards: Any, ends: Mask) -> Frame:
        return Frame(self._rows, self._playing, self._masks, rewards, ends)


def game_spaces(env: Any) -> dict[Any, Spaces]:
    """Each of a Parallel env's possible agents, and its spaces."""
    agents = list(getattr(env, "possible_agents", ()))
    if not agents:
        raise ValueError(f"a team needs the env's possible_agents, and {env} has none")
    for agent in agents:
        if not Spaces(env.observation_space(agent), env.action_space(agent)).choices:
            raise TypeError(
                "a team needs Discrete or MultiDiscrete actions, "
                f"but {agent} has {env.action_space(agent)}"
            )
    return {a: Spaces(env.observation_space(a), env.action_space(a)) for a in agents}


def _returned(values: Any, method: str, count: int) -> Any:
    if type(values) not in (tuple, list) or len(values) != count:
        raise TypeError(
            f"the env's {method} must return {count} values, as in Gymnasium 1.0 and "
            f"PettingZoo 1.24, got {values!r:.80}"
        )
    return values
