"""Play a team on sampled games of any PettingZoo Parallel env, with its messages or without."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete, unflatten
from numpy.typing import NDArray
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.benchmark.checked_env import legal, with_masks
from metarl_agents.benchmark.failures import BrokenRule, EnvError, blame, env_at_fault
from metarl_agents.benchmark.meters import Meter
from metarl_agents.benchmark.plans import Arrays, Batch, Request
from metarl_agents.benchmark.recording import Tape
from metarl_agents.benchmark.sources import seeded
from metarl_agents.interface import MemberSpec, meets
from metarl_agents.measures.playing import seated, speaking
from metarl_agents.results.trajectories import joined
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games, Wave
from metarl_envs.adapters.game_channel import alphabets_for
from metarl_envs.exact import Strategy
from metarl_envs.games.channel import Channel, Scrambler

_OVERHEARD = 500

Actions = NDArray[np.int64]
"""(games, agents), numbered from 0."""


@dataclass(frozen=True)
class Scrambled:
    """A team whose messages are replaced by others that carry nothing: the control on games."""

    team: Any


class Measured(BaseParallelWrapper):  # type: ignore[type-arg]
    """Pays a game's value of a key of `info` when the game ends, in place of its rewards."""

    def __init__(self, make: Any, key: str, reduce: str) -> None:
        super().__init__(EnvSource(make).env)
        self._key, self._reduce = key, reduce

    def reset(self, seed: Any = None, options: Any = None) -> Any:
        self._meter = Meter(self._key, self._reduce)
        self._done: set[Any] = set()
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        seen, rewards, *flags, infos = self.env.step(actions)
        self._done |= {agent for each in flags for agent in each if each[agent]}
        value = self._meter.read([infos, *infos.values()], self._done.issuperset(self.env.agents))
        return seen, dict.fromkeys(rewards or actions, value), *flags, infos


def _of_members(build: Callable[[int], Any], games: Games, wave: Wave) -> Callable[[], Actions]:
    """The games advance together, so state that members share says nothing of any one game."""
    acts: dict[tuple[int, int], Any] = {}

    def mask_of(game: int, seat: int) -> Any:
        size = games.spaces[seat].joint_size
        return None if wave.masks is None else wave.masks[game, seat, :size]

    def act() -> Actions:
        actions = np.zeros(wave.playing.shape, np.int64)
        for seat, game in np.argwhere(wave.playing.T).tolist():
            if (game, seat) not in acts:
                acts[game, seat] = with_masks(build(seat).act, "mask", partial(mask_of, game, seat))
            spaces = games.spaces[seat]
            row = wave.observations[game, seat, : spaces.input_size].copy()
            chosen = acts[game, seat](unflatten(spaces.observations, row))
            space = spaces.action_values
            indices = np.ravel(legal(chosen, space, None) - space.start)
            actions[game, seat] = np.ravel_multi_index(tuple(indices), spaces.choices)
        return actions

    return act


@dataclass(frozen=True)
class SampledGames:
    """Gives "returns", (games, 1), and the steps if they are recorded."""

    name: str
    team_for: Callable[[Any, np.random.Generator], Any]
    """From the env and a generator, a `Strategy` or the factory of a member."""
    source: EnvSource
    request: Request
    scrambling: Channel | None = None
    spec: Callable[..., MemberSpec] = MemberSpec

    def __call__(self, batch: Batch) -> Arrays:
        if self.scrambling is None:
            return joined(list(self._waves(batch, "games", lambda step, actions, wave: actions)))
        scrambler, rng = self._overheard
        rng.bit_generator.state = self.request.stream("scrambler", batch.first).bit_generator.state

        def send(step: int, actions: Actions, wave: Wave) -> Actions:
            return scrambler.scrambled(step, actions, speaking(scrambler.channel, wave), wave.masks)

        return joined(list(self._waves(batch, "games", send)))

    @cached_property
    def _overheard(self) -> tuple[Scrambler, np.random.Generator]:
        """A scrambler that knows the team's messages from other games than those scored."""
        assert self.scrambling is not None
        rng = self.request.stream("scrambler")
        scrambler = Scrambler(alphabets_for(self.source.env, self.scrambling), rng)

        def listen(step: int, actions: Actions, wave: Wave) -> Actions:
            scrambler.record(step, actions, speaking(scrambler.channel, wave))
            return actions

        games = range(min(self.request.count, _OVERHEARD))
        list(self._waves(Batch(0, games), "overheard games", listen))
        return scrambler, rng

    def _waves(
        self, batch: Batch, key: str, sent: Callable[[int, Actions, Wave], Actions]
    ) -> Iterator[Arrays]:
        request, first, step = self.request, batch.first, 0
        try:
            team = self.team_for(self.source.env, request.stream("team", key, first))
            is_strategy = meets(team, Strategy)
            scale = is_strategy and getattr(team, "scale_pictures", True)
            games = Games(self.source, len(batch.tasks), scale_pictures=scale)
            build = None if is_strategy else self._builder(team, games, batch)
            envs = [] if games.native else self.source.envs(games.count)
            with ExitStack() as stack:
                if envs:
                    stack.enter_context(seeded(envs, request.stream("env", key, first)))
                waves = games.waves(request.stream(key, request.split, first))
                stack.callback(waves.close)  # type: ignore[attr-defined]
                while wave := _next_wave(waves):
                    act = _of_members(build, games, wave) if build else seated(team, games, wave)
                    log, step = _Log(wave, request.record), 0
                    while wave.playing.any():
                        log.play(sent(step, _allowed(act(), wave, games), wave))
                        step += 1
                    yield log.arrays()
        except (Exception, SystemExit) as error:
            place = f"games {first} to {first + len(batch.tasks) - 1}, step {step}"
            raise blame(self.name, place, error) from error

    def _builder(self, factory: Any, games: Games, batch: Batch) -> Callable[[int], Any]:
        specs, rngs = [], []
        for seat, (agent, spaces) in enumerate(zip(games.agents, games.spaces, strict=True)):
            specs.append(self.spec(agent, seat, *deepcopy((spaces.observations, spaces.actions))))
            rngs.append(self.request.stream("member", seat, batch.first))
            specs[-1].action_space.seed(int(rngs[-1].integers(2**31)))
        return lambda seat: factory(specs[seat], rngs[seat])


def _next_wave(waves: Iterator[Wave]) -> Wave | None:
    with env_at_fault():
        return next(waves, None)


def _allowed(actions: Actions, wave: Wave, games: Games) -> Actions:
    if wave.masks is not None:
        fine = np.take_along_axis(wave.masks, actions[..., None], axis=2)[..., 0] | ~wave.playing
        if not fine.all():
            agent = games.agents[int(np.argwhere(~fine)[0, 1])]
            raise BrokenRule(
                f"chose an action for {agent} that the env's action_mask forbids; an `act` that"
                " takes `mask` is given it"
            )
    return actions


class _Log:
    """Steps a wave, and keeps its returns and, if asked, its steps."""

    def __init__(self, wave: Wave, record: bool) -> None:
        self._wave, self._returns = wave, np.zeros((wave.count, 1))
        seen = Box(-np.inf, np.inf, wave.observations.shape[1:])
        actions = MultiDiscrete([1] * wave.playing.shape[1])  # the tape reads only its form
        self._tape = Tape(seen, actions, wave.count) if record else None

    def play(self, actions: Actions) -> None:
        wave, tape = self._wave, self._tape
        running = wave.playing.any(axis=1)
        if tape is not None:
            tape.look(wave.observations, wave.masks)
        with env_at_fault():
            rewards = wave.step(actions)
        if not np.isfinite(rewards).all():
            raise EnvError("the env paid a reward that is not finite")
        self._returns[:, 0] += rewards
        if tape is not None:
            tape.add(actions, rewards, running & ~wave.playing.any(axis=1), wave.observations)

    def arrays(self) -> Arrays:
        return {"returns": self._returns, **(self._tape.arrays(1) if self._tape else {})}
