"""The rules of any game with a channel added: the batched form of `AddChannel`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metarl_envs.arrays import Array, astype, concatenate, pick, where
from metarl_envs.games.channel import Channel
from metarl_envs.games.protocol import PerGame, State, full_state, observation, stacked

_UNCHANGED = ("agents", "max_steps", "draw", "draws_each_step", "own_rewards", "anonymous")
_OF_THE_STATE = ("slots", "results")


@dataclass(frozen=True)
class RulesWithChannel:
    """A state is the game's own, and then each agent's last message: −1 if it sent none."""

    game: Any
    channel: Channel
    """Its `hears` lists each listener's speakers in the order of their columns."""

    def __getattr__(self, name: str) -> Any:
        """Each optional part that a channel leaves alone is there if the game has it."""
        if name in _UNCHANGED:
            return getattr(self.game, name)
        if name in _OF_THE_STATE and hasattr(self.game, name):
            return getattr(self, f"_{name}")
        raise AttributeError(f"a game with an added channel has no {name}")

    @cached_property
    def observation_sizes(self) -> list[int]:
        sizes = zip(self.game.observation_sizes, self._columns, strict=True)
        return [size + len(speakers) for size, (speakers, _) in sizes]

    @property
    def action_counts(self) -> list[int]:
        counts = zip(self.agents, self.game.action_counts, strict=True)
        return [count * self.channel.num_messages.get(agent, 1) for agent, count in counts]

    @property
    def observation_range(self) -> tuple[float, float]:
        low, high = getattr(self.game, "observation_range", (-np.inf, np.inf))
        return min(low, 0), max(high, 1)

    def start(self, *draws: PerGame) -> State:
        return *self.game.start(*draws), *[-1] * len(self.agents)

    def step(self, state: State, actions: Any, *draws: PerGame) -> tuple[State, Any, Any]:
        game, inner = self.game, self._inner(state)
        split = map(divmod, actions, game.action_counts)
        played: Any
        messages, played = zip(*split, strict=True)
        if hasattr(game, "slots"):
            messages = tuple(where(game.slots(inner)[0], stacked(messages), -1))
        if hasattr(game, "mover"):
            movers = astype(game.mover(inner), int)
            played = astype(pick(stacked(played).T, movers), getattr(game, "dtype", int))
        after, rewards, over = game.step(inner, played, *draws)
        return (*after, *messages), rewards, over

    def observe(self, state: State, agent: int) -> Array:
        speakers, messages = self._columns[agent]
        heard = messages == stacked(state[-len(self.agents) :])[speakers].T
        seen = observation(self.game, self._inner(state), agent)
        return concatenate([seen, astype(heard, np.float32)])

    def full_state(self, state: State) -> Array:
        return full_state(self.game, self._inner(state))

    def _slots(self, state: State) -> Any:
        return self.game.slots(self._inner(state))

    def _results(self, state: State) -> Any:
        return self.game.results(self._inner(state))

    def _inner(self, state: State) -> State:
        return state[: -len(self.agents)]

    @cached_property
    def _columns(self) -> list[Array]:
        """For each listener (2, added columns): each one's speaker, and the message it shows."""
        numbers = {agent: number for number, agent in enumerate(self.agents)}
        columns = [
            [
                (numbers[speaker], message)
                for speaker in self.channel.hears.get(listener, ())
                for message in range(self.channel.num_messages[speaker])
            ]
            for listener in self.agents
        ]
        return [np.array(pairs, np.intp).reshape(-1, 2).T for pairs in columns]
