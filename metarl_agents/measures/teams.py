"""Teams made of a function, or of other teams; and how well teams play with each other."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metarl_agents.measures.playing import opened, play
from metarl_agents.rl.game_lanes import Floats
from metarl_agents.rl.players import check_team, is_deterministic


@dataclass(frozen=True)
class Memoryless:
    """A team from `policy(agent_number, observations (rows, size)) -> actions (rows,)`.

    In an env with an `action_mask`, the masks (rows, actions) are a third argument.
    """

    policy: Callable[..., ArrayLike]

    def start(self, agent: int) -> NDArray[Any]:
        return np.zeros(1, np.bool_)

    def respond(self, agent: int, memory: Any, observations: Any, *masks: Any) -> tuple[Any, Any]:
        return np.asarray(self.policy(agent, observations, *masks)), memory


@dataclass(frozen=True)
class Mixed:
    """A team in which agent number i is that of `teams[i]`."""

    teams: Sequence[Any]

    mixed: ClassVar[bool] = True

    @property
    def deterministic(self) -> bool:
        return all(map(is_deterministic, self.teams))

    def start(self, agent: int) -> Any:
        return self.teams[agent].start(agent)

    def respond(self, agent: int, *seen: Any) -> Any:
        return self.teams[agent].respond(agent, *seen)


def cross_play(teams: Sequence[Any], env: Any, games: int = 1000, seed: int = 0) -> Floats:
    """(teams, teams): the return with the row's first agent, and the column's other agents.

    It is exact where the game can be enumerated, and otherwise the mean of the same `games`.
    """
    if not isinstance(teams, Sequence) or not teams:
        raise TypeError(f"cross_play takes a list of teams, got {teams!r:.80}")
    table = np.empty((len(teams), len(teams)))
    with opened(teams[0], env, games) as batch:
        for team in teams:
            check_team(team, batch.agents)
            if not hasattr(team, "respond"):
                raise TypeError("cross_play needs teams whose agents act apart, by `respond`")
        for row, column in itertools.product(range(len(teams)), repeat=2):
            mixed = Mixed([teams[row], *[teams[column]] * (len(batch.agents) - 1)])
            countable = batch.native and mixed.deterministic
            value = batch.source.env.exact_value(mixed) if countable else None
            table[row, column] = play(mixed, batch, seed).returns.mean() if value is None else value
    return table
