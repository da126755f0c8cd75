"""Figures from the literature, to stand beside ours. They were measured on other sampled tasks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

RL2 = "Duan et al. 2016, arXiv:1611.02779, Tables 1 and 2"
MAML = "Finn et al. 2017, arXiv:1703.03400, Table 4"
COMM = "Foerster et al. 2016, arXiv:1605.06676, Figure 4, read off the plot to about 0.01"
RL2_REPLICATION = "the README of lucaslingle/pytorch_rl2"
RL3 = "Bhatia et al. 2023, arXiv:2306.15909"
DIGITS = "Foerster et al. 2016, arXiv:1605.06676, read off its plots to about 0.02"


@dataclass(frozen=True)
class Figure:
    """A published result: a `mean` or, in papers on games, its `share` of the optimum."""

    method: str
    source: str
    agent: str | None = None
    """Our built-in agent for the same method."""
    mean: float | None = None
    share: float | None = None
    curve: tuple[float, ...] = ()
    """Returns after 0, 1, ... updates."""
    unlike: str = ""
    """How its rules or its measure differ from the suite's; empty if it is like for like."""

    def value(self, optimal: float | None) -> float:
        """As a mean, on a suite with this optimum."""
        return (optimal or math.nan) * (self.share or 0.0) if self.mean is None else self.mean

    @property
    def label(self) -> str:
        return f"{self.method} (published{', not like for like' * bool(self.unlike)})"


_MDP_METHODS = {
    "Random": "random",
    "PSRL": "psrl",
    "OPSRL": "opsrl",
    "UCRL2": "ucrl2",
    "BEB": "beb",
    "epsilon-greedy": "epsilon-greedy",
    "Greedy": "greedy",
    "RL²": None,
}
_MDP = {  # episodes
    10: (100.1, 138.1, 144.1, 146.6, 150.2, 132.8, 134.8, 156.2),
    25: (250.2, 408.8, 425.2, 424.1, 427.8, 377.3, 368.8, 445.7),
    50: (499.7, 904.4, 930.7, 918.9, 917.8, 823.3, 769.3, 936.1),
    75: (749.9, 1417.1, 1449.2, 1427.6, 1422.6, 1293.9, 1172.9, 1428.8),
    100: (999.4, 1939.5, 1973.9, 1942.1, 1935.1, 1778.2, 1578.5, 1913.7),
}
_SNAIL = f"{RL2_REPLICATION}, from SNAIL's normalised scores"
_MDP_LATER = {
    10: (
        Figure("SNAIL, replicated", RL2_REPLICATION, mean=160.1),
        Figure("RL², replicated", RL2_REPLICATION, mean=157.3),
        Figure("RL³", RL3, mean=158.9),
    ),
    25: (Figure("SNAIL", _SNAIL, mean=447.2),),
    50: (Figure("SNAIL", _SNAIL, mean=942.3), Figure("RL³", RL3, mean=926.9)),
    100: (Figure("RL³", RL3, mean=1916.8),),
}

_BANDIT_METHODS = {
    "Random": "random",
    "Gittins": "gittins",
    "TS": "thompson",
    "OTS": "optimistic-thompson",
    "UCB1": "ucb1",
    "epsilon-greedy": "epsilon-greedy",
    "Greedy": "greedy",
    "RL²": None,
}
_BANDIT = {  # pulls, arms
    (10, 5): (5.0, 6.6, 5.7, 6.5, 6.7, 6.6, 6.6, 6.7),
    (10, 10): (5.0, 6.6, 5.5, 6.2, 6.7, 6.6, 6.6, 6.7),
    (10, 50): (5.1, 6.5, 5.2, 5.5, 6.6, 6.5, 6.5, 6.8),
    (100, 5): (49.9, 78.3, 74.7, 77.9, 78.0, 75.4, 74.8, 78.7),
    (100, 10): (49.9, 82.8, 76.7, 81.4, 82.4, 77.4, 77.1, 83.5),
    (100, 50): (49.8, 85.2, 64.5, 67.7, 84.3, 78.3, 78.0, 84.9),
    (500, 5): (249.8, 405.8, 402.0, 406.7, 405.8, 388.2, 380.6, 401.6),
    (500, 10): (249.0, 437.8, 429.5, 438.9, 437.1, 408.0, 395.0, 432.5),
    (500, 50): (249.6, 463.7, 427.2, 437.6, 457.6, 413.6, 402.8, 438.9),
}

_RIDDLE_METHODS = ("RIAL", "RIAL, no sharing", "DIAL", "DIAL, no sharing", "no channel")
_RIDDLE = {3: (1.00, 0.98, 1.00, 1.00, 0.72), 4: (0.92, 0.72, 0.90, 0.89, 0.73)}  # prisoners

_ON_MNIST = "on MNIST, and its code tests on the training images"
_DIGITS = {
    "colour-digit-v0": {"DIAL": 0.93, "RIAL": 0.3},
    "multi-step-digits-v0": {"DIAL": 0.98, "RIAL": 0.11},
}

_CHEETAH = Figure(
    "best reported",
    "second-hand, 2,100 to 2,300 after 100M env steps on PEARL's and VariBAD's cheetah",
    mean=2300,
    unlike="not at this suite's budget for adapting",
)


def _rl2(methods: Mapping[str, str | None], means: tuple[float, ...]) -> list[Figure]:
    return [Figure(m, RL2, methods[m], mean) for m, mean in zip(methods, means, strict=True)]


def _rows() -> Iterator[tuple[str, list[Figure]]]:
    for episodes, means in _MDP.items():
        yield f"mdp-{episodes}-v0", [*_rl2(_MDP_METHODS, means), *_MDP_LATER.get(episodes, ())]
    for (pulls, arms), means in _BANDIT.items():
        yield f"bandit-k{arms}-n{pulls}-v0", _rl2(_BANDIT_METHODS, means)
    for prisoners, scores in _RIDDLE.items():
        pairs = zip(_RIDDLE_METHODS, scores, strict=True)
        yield f"switch-{prisoners}-v0", [Figure(m, COMM, share=share) for m, share in pairs]
    navigation = (-40.41, -11.68, -3.33, -3.23)
    yield "navigation-adapt-v0", [Figure("MAML", MAML, mean=navigation[1], curve=navigation)]
    for game, shares in _DIGITS.items():
        yield game, [Figure(m, DIGITS, share=s, unlike=_ON_MNIST) for m, s in shares.items()]
    yield "half-cheetah-dir-adapt-v0", [_CHEETAH]


PUBLISHED: Mapping[str, tuple[Figure, ...]] = {suite: tuple(rows) for suite, rows in _rows()}
"""For each suite that has any."""
