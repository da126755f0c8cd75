"""Games side by side: a user's PettingZoo Parallel envs, or the batched form of one of ours."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl.lanes import Trial, returned
from metarl_agents.rl.spaces import Inputs, Mask, Spaces

Floats = NDArray[np.float64]

PRESENT, NEW_AGENT = "present", "new_agent"
"""The keys of `info` by which a game says that a slot is free, or holds another agent."""


class GameStep(NamedTuple):
    """Games after a reset or a step. Arrays are (games, agents, ...) unless they say otherwise."""

    observations: Inputs
    playing: Mask
    """Who is to act: the agent is present and not done, in a game that is not over."""
    new: Mask
    """Whether the slot holds another agent than before, who remembers nothing."""
    waiting: Mask
    """Whether the env allows the agent no action. It is then sent action 0, as its mask says."""
    masks: Mask | None
    running: Mask
    """(games,)"""
    rewards: Floats
    """(games,): the sum of `own_rewards` over the number of possible agents."""
    own_rewards: Floats
    infos: Floats
    """(games, keys): the mean over the agents of each key that was asked for, or NaN."""
    state: Inputs | None = None
    """(games, size)"""
    raw: NDArray[np.object_] | None = None
    """The observations as the env gave them."""


class Wanted(NamedTuple):
    """The parts of a `GameStep` that are read only on request."""

    info_keys: Sequence[str] = ()
    state: Spaces | None = None
    """Whose observations are the env's states."""
    raw: bool = False


class GameLanes:
    """Parallel envs. An agent plays while it is among `env.agents` and is not done."""

    def __init__(self, envs: Sequence[Any], spaces: Mapping[Any, Spaces], wanted: Wanted) -> None:
        self._envs, self._spaces, self._wanted = envs, spaces, wanted
        self._numbers = {agent: number for number, agent in enumerate(spaces)}
        self._decoders = {agent: _decoder(own) for agent, own in spaces.items()}
        self._size = max(each.input_size for each in spaces.values())
        self._choices = max(each.joint_size for each in spaces.values())

    def reset(self, trials: Sequence[Trial]) -> GameStep:
        self._players: list[list[Any]] = [[] for _ in trials]
        self._done: list[set[Any]] = [set() for _ in trials]
        self._clear()
        for game, (env, trial) in enumerate(zip(self._envs, trials, strict=True)):
            self._look(game, *returned(env.reset(seed=trial.seed), "reset", 2))
        return self._now

    def step(self, actions: NDArray[Any]) -> GameStep:
        before, numbers = self._now, self._numbers
        actions = np.where((before.playing & ~before.waiting).T, actions.T, 0).T
        self._clear()
        for game, row in enumerate(actions.tolist()):
            if not (players := self._players[game]):
                continue
            chosen = {agent: self._decoders[agent](row[numbers[agent]]) for agent in players}
            seen, rewards, *flags, infos = returned(self._envs[game].step(chosen), "step", 5)
            paid = [_number("a reward", rewards.get(agent, 0.0)) for agent in numbers]
            self._now.rewards[game], self._now.own_rewards[game] = sum(paid) / len(paid), paid
            self._done[game] |= {agent for flag in flags for agent in flag if flag[agent]}
            for column, key in enumerate(self._wanted.info_keys):
                self._now.infos[game, column] = _mean_info(key, infos)
            self._look(game, seen, infos)
        return self._now

    def _clear(self) -> None:
        games, shape = len(self._players), (len(self._players), len(self._numbers))
        keys, state, raw = self._wanted
        playing, new, waiting = np.zeros((3, *shape), np.bool_)
        self._now = GameStep(
            np.zeros((*shape, self._size), np.float32),
            playing,
            new,
            waiting,
            masks=None,
            running=np.zeros(games, np.bool_),
            rewards=np.zeros(games),
            own_rewards=np.zeros(shape),
            infos=np.full((games, len(keys)), np.nan),
            state=None if state is None else np.zeros((games, state.input_size), np.float32),
            raw=np.empty(shape, object) if raw else None,
        )

    def _look(self, game: int, seen: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        env, done, now = self._envs[game], self._done[game], self._now
        done.intersection_update(env.agents)  # one who has left may come back
        self._players[game] = players = [agent for agent in env.agents if agent not in done]
        now.running[game] = bool(players)
        if players and now.state is not None and self._wanted.state is not None:
            now.state[game] = self._wanted.state.encode_one(env.state())
        for agent in players:
            if agent not in self._numbers or agent not in seen:
                raise ValueError(
                    f"{agent!r} is among the env's agents, so it must be among its "
                    "possible_agents and have an observation"
                )
            at, spaces, info = (game, self._numbers[agent]), self._spaces[agent], infos.get(agent)
            if isinstance(info, dict) and info:
                if not info.get(PRESENT, True):
                    continue
                now.new[at] = info.get(NEW_AGENT, False)
            now.playing[at] = True
            now.observations[game, at[1], : spaces.input_size] = spaces.encode_one(seen[agent])
            if now.raw is not None:
                own = seen[agent]
                now.raw[at] = own.copy() if type(own) is np.ndarray else copy.deepcopy(own)
            if (mask := spaces.mask(seen[agent], info)) is not None:
                self._set_mask(at, spaces.joint_mask(mask))

    def _set_mask(self, at: tuple[int, int], mask: Mask) -> None:
        masks = self._now.masks
        if masks is None:
            masks = np.ones((*self._now.playing.shape, self._choices), np.bool_)
            self._now = self._now._replace(masks=masks)
        masks[at][: len(mask)] = mask
        if not mask.any():
            self._now.waiting[at] = masks[at][0] = True


class BatchedGames:
    """A game's own vector env. A game that is over starts again there, and is ignored here."""

    def __init__(self, envs: Any, wanted: Wanted) -> None:
        self._envs, self._wanted = envs, wanted

    def reset(self, trials: Sequence[Trial]) -> GameStep:
        seen, info = self._envs.reset(seed=trials[0].seed)
        self._running, self._nobody = np.ones(len(seen), np.bool_), np.zeros(seen.shape[:2], bool)
        return self._stepped(seen, np.zeros(len(seen)), ~self._running, info)

    def step(self, actions: NDArray[Any]) -> GameStep:
        seen, rewards, terminated, truncated, info = self._envs.step(actions)
        return self._stepped(seen, rewards, terminated | truncated, info)

    def _stepped(self, seen: Inputs, rewards: Floats, over: Mask, info: Any) -> GameStep:
        ran, nobody, agents = self._running, self._nobody, seen.shape[1]
        self._running = running = ran > over
        playing, new, rewards = running[:, None].repeat(agents, 1), nobody, rewards * ran
        if PRESENT in info:
            playing &= info[PRESENT]
            new = playing & info[NEW_AGENT]
        own = rewards[:, None].repeat(agents, 1)
        if "rewards" in info:
            own = info["rewards"] * ran[:, None]
        infos = np.empty((len(seen), len(self._wanted.info_keys)))
        for column, key in enumerate(self._wanted.info_keys):
            told = ran & info.get(f"_{key}", over)
            infos[:, column] = np.where(told, info.get(key, np.nan), np.nan)
        state = None if self._wanted.state is None else self._envs.state()
        return GameStep(seen, playing, new, nobody, None, running, rewards, own, infos, state)


def game_spaces(env: Any, *scaling: bool) -> dict[Any, Spaces]:
    """Each of a Parallel env's possible agents, and its spaces. `scaling` is as for `Spaces`."""
    agents = list(getattr(env, "possible_agents", ()))
    if not agents:
        raise ValueError(f"a team needs the env's possible_agents, and {env} has none")
    return {a: Spaces(env.observation_space(a), env.action_space(a), *scaling) for a in agents}


def no_actions(spaces: Sequence[Spaces], games: int) -> NDArray[Any]:
    """Zeros in the form of a team's actions: numbers (games, agents) of each agent's joint choice.

    If any agent has `Box` actions they are (games, agents, size), with such a number in column 0.
    """
    sizes = [each.output_size for each in spaces if not each.choices]
    shape = games, len(spaces)
    return np.zeros((*shape, max(sizes))) if sizes else np.zeros(shape, np.int64)


def random_actions(
    spaces: Sequence[Spaces], step: GameStep, rng: np.random.Generator
) -> NDArray[Any]:
    """Uniform among the legal actions, or on [-1, 1]."""
    actions = no_actions(spaces, games := len(step.running))
    for agent, own in enumerate(spaces):
        if own.choices:
            legal = 0 if step.masks is None else step.masks[:, agent, : own.joint_size]
            chosen = (rng.random((games, own.joint_size)) + legal).argmax(axis=1)
            np.atleast_3d(actions)[:, agent, 0] = chosen
        else:
            actions[:, agent] = rng.uniform(-1, 1, actions[:, agent].shape)
    return actions


def _decoder(spaces: Spaces) -> Callable[[Any], Any]:
    """From an agent's part of the team's actions to the env's action."""
    if not spaces.choices:
        return lambda action: spaces.decode_one(action[: spaces.output_size])
    # A scalar can be handed out again, but the env might change an array.
    decode = cache(spaces.decode_joint) if spaces.discrete else spaces.decode_joint
    return lambda action: decode(action if isinstance(action, int) else int(action[0]))


def _mean_info(key: str, infos: Mapping[Any, Any]) -> float:
    holders = [info for info in (infos, *infos.values()) if isinstance(info, Mapping)]
    values = [_number(f"info[{key!r}]", info[key]) for info in holders if info.get(key) is not None]
    return sum(values) / len(values) if values else np.nan


def _number(name: str, value: Any) -> float:
    try:
        number = float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{name} must be one finite number, got {value!r:.60}")
    return number
