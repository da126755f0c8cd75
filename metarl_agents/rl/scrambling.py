"""The control for every kind of message: another game's message in place of the one sent."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl.game_lanes import GameStep
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act, PlayedGames, begin, play_games
from metarl_agents.rl.spaces import Mask
from metarl_envs.games.channel import Alphabets

Messages = NDArray[Any]
"""Symbols (games, agents), or vectors (games, agents, size)."""


class Scrambler:
    """Replaces each message by one that the same agent sent at the same step of another game.

    Such a message says nothing about the game at hand, yet is one that listeners are used to.
    Uniform messages would also hurt a team that never communicates, by surprising it.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._heard: dict[Hashable, dict[Hashable, list[Messages]]] = defaultdict(dict)

    def listen(
        self, kind: str, step: Hashable, messages: Messages, speaking: Mask, legal: Any = None
    ) -> Messages:
        for agent in np.flatnonzero(speaking.any(axis=0)).tolist():
            sent = messages[speaking[:, agent], agent]
            self._heard[kind, agent].setdefault(step, []).append(sent)
        return messages

    def replace(
        self, kind: str, step: Hashable, messages: Messages, speaking: Mask, legal: Any = None
    ) -> Messages:
        """`legal` (games, agents, symbols) restricts the draw."""
        messages = messages.copy()
        for agent in np.flatnonzero(speaking.any(axis=0)).tolist():
            games, heard = np.flatnonzero(speaking[:, agent]), self._heard[kind, agent]
            # Failing this step, any step will do; failing that, zero.
            parts = heard.get(step) or [part for parts in heard.values() for part in parts]
            pool = np.concatenate(parts or [np.zeros_like(messages[:1, agent])])
            draws = self.rng.random(len(games))
            if legal is None:
                pool = np.sort(pool) if pool.ndim == 1 else pool
                messages[games, agent] = pool[(draws * len(pool)).astype(np.intp)]
            else:
                allowed = legal[games, agent]
                weights = np.bincount(pool, minlength=allowed.shape[1]) * allowed
                edges = np.where(weights.any(axis=1, keepdims=True), weights, allowed).cumsum(1)
                messages[games, agent] = (edges > draws[:, None] * edges[:, -1:]).argmax(axis=1)
        return messages


@dataclass(frozen=True)
class Relayed:
    """A team whose messages pass through `send`: a scrambler's `listen` or `replace`.

    Those are the symbols of the env's channel and, if the team has `sends_vectors`, what its agents
    pass to `send(step, messages, speaking)`, which its `begin` is then given.
    """

    team: Any
    alphabets: Alphabets | None
    send: Callable[..., Messages]

    def begin(self, games: Games, size: int) -> Act:
        inner = getattr(self.team, "sends_vectors", False)
        options = {"send": partial(self.send, "vectors")} if inner else {}
        act, alphabets, times = begin(self.team, games, size, **options), self.alphabets, count()
        if alphabets is None or not alphabets.channel.num_messages:
            return act

        def relay(step: GameStep) -> NDArray[Any]:
            actions, sizes, legal = act(step), alphabets.num_messages, None
            speaking = step.playing & ~step.waiting & alphabets.channel.on_turn(step.observations)
            if step.masks is not None:
                symbols = np.arange(sizes.max())[:, None, None]
                others = alphabets.with_messages(actions, symbols % sizes).transpose(1, 2, 0)
                legal = np.take_along_axis(step.masks, others, 2) & (sizes[:, None] > symbols.T)
            sent = alphabets.messages(actions)
            heard = self.send("symbols", next(times), sent, speaking & (sizes > 1), legal)
            return np.asarray(alphabets.with_messages(actions, heard))

        return relay


def play_scrambled(
    team: Any,
    games: Games,
    dealer: Callable[[], np.random.Generator],
    rng: np.random.Generator,
    alphabets: Alphabets | None,
    record: bool = False,
    cut: int | None = None,
) -> tuple[PlayedGames, PlayedGames]:
    """The games that `dealer()` deals, with the team's own messages and then with others."""
    scrambler = Scrambler(rng)
    own = play_games(Relayed(team, alphabets, scrambler.listen), games, dealer(), record, cut)
    return own, play_games(Relayed(team, alphabets, scrambler.replace), games, dealer(), cut=cut)
