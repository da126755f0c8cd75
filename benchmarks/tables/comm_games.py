"""Small games as a user would write them, on which no default was chosen. Each optimum is 1."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from metarl_envs.games.channel import Channel
from metarl_envs.wrappers import AddChannel


class SmallGame(ParallelEnv):
    """Subclasses give `seen` and `choices` by agent, and `deal`, `look` and `play`."""

    seen: dict[str, spaces.Space]
    choices: dict[str, int]

    def __init__(self) -> None:
        self.metadata, self.possible_agents = {"name": type(self).__name__}, list(self.choices)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.seen[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(self.choices[agent])

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents, self.time = list(self.possible_agents), 0
        self.deal(np.random.default_rng(seed))
        return self.look(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> Any:
        self.time += 1
        (reward, over), agents = self.play(actions), self.agents
        self.agents = [] if over else agents
        each = [dict.fromkeys(agents, value) for value in (float(reward), over, False)]
        return self.look(), *each, {agent: {} for agent in agents}


class LargerCard(SmallGame):
    """Two agents hold different cards of five. After a word each, both must say whose is larger.

    Both speak and listen at once. Silent play earns 0.6.
    """

    seen = dict.fromkeys("ab", spaces.Discrete(5))
    choices = dict.fromkeys("ab", 2)
    max_cycles = 2

    def deal(self, rng: np.random.Generator) -> None:
        self.cards = dict(zip("ab", rng.permutation(5).tolist(), strict=False))

    def look(self) -> Any:
        return dict(self.cards)

    def play(self, actions: dict[str, int]) -> tuple[bool, bool]:
        larger, over = self.cards["a"] > self.cards["b"], self.time == 2
        return over and actions["a"] == larger and actions["b"] != larger, over


class Chain(SmallGame):
    """One of four doors pays. Only the first of three agents sees which, and only the last opens.

    Each hears only the one before it, and the game states no length. Silent play earns 0.25.
    """

    choices = dict.fromkeys(["first", "middle", "last"], 4)
    seen = dict.fromkeys(choices, spaces.Box(0, 1, (4,)))
    channel = Channel({"first": 4, "middle": 4}, {"middle": {"first": 0}, "last": {"middle": 0}})

    def deal(self, rng: np.random.Generator) -> None:
        self.shown = [int(rng.integers(4)), 4, 4]

    def look(self) -> Any:
        return dict(zip(self.choices, np.eye(5, 4, dtype=np.float32)[self.shown], strict=True))

    def play(self, actions: dict[str, int]) -> tuple[bool, bool]:
        self.shown[1:] = actions["first"], actions["middle"]
        return self.time == 3 and actions["last"] == self.shown[0], self.time == 3


class Corridor(SmallGame):
    """A blind walker starts in the middle of seven cells, and must dig at the treasure's.

    A guide sees both places, and has three words. There are six steps and one dig. Silent play
    earns 1/7.
    """

    seen = {"guide": spaces.MultiDiscrete([7, 7]), "walker": spaces.Box(0, 1, (3,))}  # noqa: RUF012
    choices = {"guide": 3, "walker": 4}  # noqa: RUF012
    channel = Channel({"guide": 3}, {"walker": {"guide": 0}})
    max_cycles = 6

    def deal(self, rng: np.random.Generator) -> None:
        self.treasure, self.cell, self.word = int(rng.integers(7)), 3, 3

    def look(self) -> Any:
        word = np.eye(4, 3, dtype=np.float32)[self.word]
        return {"guide": np.array([self.treasure, self.cell]), "walker": word}

    def play(self, actions: dict[str, int]) -> tuple[bool, bool]:
        self.word, digs = actions["guide"], bool(actions["walker"] == 3)
        self.cell = min(max(self.cell + (-1, 0, 1, 0)[actions["walker"]], 0), 6)
        return digs and self.cell == self.treasure, digs or self.time == 6


class Census(SmallGame):
    """Three counters each see 0, 1 or 2, and have three words. A clerk must name the sum.

    It is a team of four. Silent play earns 7/27.
    """

    counters = ("north", "middle", "south")
    choices = dict.fromkeys(counters, 3) | {"clerk": 7}
    seen = dict.fromkeys(counters, spaces.Discrete(3)) | {"clerk": spaces.Box(0, 1, (9,))}
    channel = Channel(dict.fromkeys(counters, 3), {"clerk": {"north": 0, "middle": 3, "south": 6}})
    max_cycles = 2

    def deal(self, rng: np.random.Generator) -> None:
        self.counts, self.words = rng.integers(3, size=3).tolist(), [3, 3, 3]

    def look(self) -> Any:
        heard = np.eye(4, 3, dtype=np.float32)[self.words].ravel()
        return dict(zip(self.counters, self.counts, strict=True)) | {"clerk": heard}

    def play(self, actions: dict[str, int]) -> tuple[bool, bool]:
        self.words = [actions[counter] for counter in self.counters]
        return self.time == 2 and actions["clerk"] == sum(self.counts), self.time == 2


class Spectrum(SmallGame):
    """A chemist sees 120 noisy readings of one of six substances, and a clerk must name it.

    The observation is wide, and never repeats. Silent play earns 1/6.
    """

    patterns = np.random.default_rng(0).random((6, 120))
    seen = {"chemist": spaces.Box(-1, 2, (120,)), "clerk": spaces.Box(0, 1, (6,))}  # noqa: RUF012
    choices = dict.fromkeys(seen, 6)
    channel = Channel({"chemist": 6}, {"clerk": {"chemist": 0}})
    max_cycles = 2

    def deal(self, rng: np.random.Generator) -> None:
        self.substance, self.word = int(rng.integers(6)), 6
        self.readings = np.float32(self.patterns[self.substance] + rng.uniform(-0.5, 0.5, 120))

    def look(self) -> Any:
        return {"chemist": self.readings, "clerk": np.eye(7, 6, dtype=np.float32)[self.word]}

    def play(self, actions: dict[str, int]) -> tuple[bool, bool]:
        self.word = actions["chemist"]
        return self.time == 2 and actions["clerk"] == self.substance, self.time == 2


def larger_card() -> ParallelEnv:
    return AddChannel(LargerCard(), num_messages=5)


chain, corridor, census, spectrum = Chain, Corridor, Census, Spectrum
