"""The two kinds of team, and the one loop in which a team plays games.

A `Strategy` answers for one agent at a time, from that agent's own history. A `JointTeam` acts for
all agents of a batch of games at once, so it may pass vectors between them or learn as it plays.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl.game_lanes import Floats, GameStep, no_actions
from metarl_agents.rl.games import Games
from metarl_agents.rl.spaces import Mask, Spaces
from metarl_envs.actions import choices
from metarl_envs.checks import fits

Act = Callable[[GameStep], NDArray[Any]]
"""Gives the team's actions, in the form of `no_actions`."""
Group = tuple[NDArray[np.intp], Any]
"""Some games, and an agent's memory with a row for each of them."""


class JointTeam(Protocol):
    def begin(self, games: Games, count: int) -> Act:
        """Start a batch of `count` games. Batches come in the order of their games."""


def is_team(team: Any) -> bool:
    """Whether it is a `JointTeam` or a `Strategy`."""
    responds = hasattr(team, "start") and hasattr(team, "respond")
    return not isinstance(team, type) and (responds or hasattr(team, "begin"))


def is_deterministic(team: Any) -> bool:
    """Whether each agent's action follows from its own history, so that games can be enumerated."""
    return hasattr(team, "respond") and bool(getattr(team, "deterministic", True))


def check_team(team: Any, agents: list[Any]) -> None:
    if not is_team(team):
        hint = "pass its team()" if hasattr(team, "team") else "for a function, use Memoryless"
        raise TypeError(f"a team is an object with start and respond, got {team!r:.80}; {hint}")
    if (own := list(getattr(team, "agents", agents))) != agents:
        raise ValueError(f"this team's agents are {own}, but the env's are {agents}")


class Responder(NamedTuple):
    """One agent of a `Strategy` in many games, grouped by the steps that it has played."""

    team: Any
    agent: int
    name: Any
    spaces: Spaces
    groups: list[Group]

    @classmethod
    def all_of(cls, team: Any, games: Games, count: int) -> list["Responder"]:
        teams = [_team_of(team, agent) for agent in range(len(games.agents))]
        rows = zip(teams, games.numbers, games.agents, games.spaces, strict=True)
        return [
            cls(own, number, name, spaces, [_started(own, number, np.arange(count))])
            for own, number, name, spaces in rows
        ]

    def step(
        self, seen: NDArray[Any], playing: Mask, new: Mask, masks: Mask | None, kept: Mask
    ) -> tuple[NDArray[Any], "Responder"]:
        """The actions (games, size), and the responder afterwards, with only the `kept` games."""
        spaces, groups, after = self.spaces, self.groups, []
        if np.count_nonzero(new := new & kept):
            stay = [np.flatnonzero(~new[rows]) for rows, _ in groups]
            groups = [
                (rows[at], memory[at]) for (rows, memory), at in zip(groups, stay, strict=True)
            ]
            groups = _merged([*groups, _started(self.team, self.agent, np.flatnonzero(new))])
        size, kind = (1, np.int64) if spaces.choices else (spaces.output_size, np.float64)
        actions = np.zeros((len(playing), size), kind)
        acting, absent = kept & playing, kept > playing
        for rows, memory in groups:
            if len(away := absent[rows].nonzero()[0]):
                wait = getattr(self.team, "wait", lambda memory: memory)
                after.append((rows[away], wait(memory[away])))
            if len(here := acting[rows].nonzero()[0]):
                games = rows[here]
                legal = () if masks is None else (masks[games, : spaces.joint_size],)
                observations = seen[games, : spaces.input_size]
                answers, memory = self.team.respond(self.agent, memory[here], observations, *legal)
                try:
                    if spaces.choices:
                        answers = choices(answers, spaces.joint_size, games.shape)
                    actions[games] = np.asarray(answers).reshape(len(games), size)
                except ValueError as error:
                    raise ValueError(f"{self.name}: {error}") from None
                after.append((games, memory))
        return actions, Responder(self.team, self.agent, self.name, spaces, after)


def _team_of(team: Any, agent: int) -> Any:
    """A `mixed` team names each agent's own in `teams`."""
    return _team_of(team.teams[agent], agent) if getattr(team, "mixed", False) else team


def _started(team: Any, agent: int, games: NDArray[np.intp]) -> Group:
    return games, team.start(agent)[np.zeros(len(games), np.int64)]


def _merged(groups: list[Group]) -> list[Group]:
    """One group if the memories are arrays of one form, which spares a call for each arrival."""
    games, memories = zip(*groups, strict=True)
    forms = {(m.shape[1:], m.dtype) if isinstance(m, np.ndarray) else None for m in memories}
    if len(forms) > 1 or None in forms:
        return groups
    return [(np.concatenate(games), np.concatenate(memories))]


def begin(team: Any, games: Games, count: int, **options: Any) -> Act:
    """Start a batch with a team of either kind. `options` are for a `JointTeam`."""
    if hasattr(team, "begin"):
        return team.begin(games, count, **options)  # type: ignore[no-any-return]
    responders = Responder.all_of(team, games, count)

    def act(step: GameStep) -> NDArray[Any]:
        actions = no_actions(games.spaces, count)
        columns = np.atleast_3d(actions)
        for agent, responder in enumerate(responders):
            parts = step.observations[:, agent], step.playing[:, agent], step.new[:, agent]
            masks = None if step.masks is None else step.masks[:, agent]
            chosen, responders[agent] = responder.step(*parts, masks, step.running)
            columns[:, agent, : chosen.shape[1]] = chosen
        return actions

    return act


class PlayedGames:
    """Arrays (games, steps, ...) of the fields of `GameStep`, zero past the end of a game.

    Rewards and infos are those that followed the step's actions.
    """

    def __init__(self, batches: Sequence[Sequence[dict[str, Any]]], keys: Sequence[str]) -> None:
        self._batches, self._keys = batches, list(keys)
        self.running: Mask = self._stacked("running")
        self.rewards: Floats = self._stacked("rewards")
        self.returns: Floats = self.rewards.sum(axis=1)
        self.lengths: NDArray[np.int64] = self.running.sum(axis=1)

    playing = cached_property(lambda self: self._stacked("playing"))
    new = cached_property(lambda self: self._stacked("new"))
    waiting = cached_property(lambda self: self._stacked("waiting"))
    masks = cached_property(lambda self: self._stacked("masks", True))
    state = cached_property(lambda self: self._stacked("state"))
    actions = cached_property(lambda self: self._stacked("actions"))
    own_rewards = cached_property(lambda self: self._stacked("own_rewards"))

    @cached_property
    def observations(self) -> NDArray[np.float32]:
        observations: NDArray[np.float32] = self._stacked("observations")
        observations[~self.playing] = 0
        return observations

    def info(self, key: str) -> Floats:
        """(games, steps), NaN where the env gave none."""
        return np.asarray(self._stacked("infos", np.nan)[..., self._keys.index(key)])

    def last_info(self, key: str) -> Floats:
        """(games,): the last value that the env gave, or NaN."""
        backwards = self.info(key)[:, ::-1]
        return np.take_along_axis(backwards, np.isnan(backwards).argmin(1)[:, None], 1)[:, 0]

    def _stacked(self, name: str, padding: Any = 0) -> Any:
        batches = [[step.get(name) for step in steps] for steps in self._batches]
        example = next((part for parts in batches for part in parts if part is not None), None)
        if example is None:
            return None
        counts, first = [len(steps[0]["running"]) for steps in self._batches], 0
        shape = max(map(len, batches)), sum(counts), *example.shape[1:]
        stacked = np.full(shape, padding, example.dtype)
        for parts, count in zip(batches, counts, strict=True):
            for time, part in enumerate(parts):
                if part is not None:
                    stacked[time, first : first + count] = part
            first += count
        if name != "running":
            stacked[~self.running.T] = padding
        return stacked.swapaxes(0, 1)


def play_games(
    team: Any, games: Games, rng: np.random.Generator, record: bool = False, cut: int | None = None
) -> PlayedGames:
    """Play the games that `rng` deals, to their ends or for `cut` steps.

    Without `record`, only `running`, `rewards` and the infos are kept.
    """
    batches, limit = [], games.max_steps
    numbers = games.count * (len(games.agents) * games.observation_size + games.state_size)
    with closing(games.batches(rng)) as dealt:  # type: ignore[type-var]
        for lanes, step in dealt:
            if not step.running.all():
                raise ValueError("the env has no agents after reset, so there is no game to play")
            act = begin(team, games, len(step.running))
            steps: list[dict[str, Any]] = []
            while (running := int(np.count_nonzero(step.running))) and len(steps) != cut:
                if len(steps) == limit:
                    raise ValueError(
                        f"a game did not end within {limit:,} steps; give the env a larger "
                        "max_cycles, or have it terminate or truncate its agents"
                    )
                if games.state_size and step.state is None:
                    step = step._replace(state=step.observations.reshape(len(step.running), -1))
                actions, kept = act(step), {"running": step.running}
                after = lanes.step(actions)
                games.source.steps += running
                if record:
                    fits("the recorded games (play fewer)", numbers * (len(steps) + 1))
                    kept = step._asdict() | {"actions": actions, "own_rewards": after.own_rewards}
                steps.append(kept | {"rewards": after.rewards, "infos": after.infos})
                step = after
            batches.append(steps)
    return PlayedGames(batches, games.wanted.info_keys)
