"""Score a riddle team: exactly where it is deterministic, by sampled games where it is not."""

from contextlib import suppress
from dataclasses import asdict
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.interface import RiddleSpec, meets
from metarl_envs import SwitchRules, exact, switch_riddle_v0
from metarl_envs.actions import choice
from metarl_envs.checks import fits
from metarl_envs.games.switch.values import enumerable
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Floats

_GAMES_AT_ONCE = 1000
_MOST_HISTORIES = 3**10  # of a prisoner on one day, to replay; all that switch-4-v0 can have


class PrisonerError(Exception):
    """A user's prisoner failed. The message says where, and the cause how."""


class IllegalAction(ValueError):
    """A prisoner chose an action that is not in its space."""


class _MustSample(Exception):
    """A prisoner's action is not a function of its own history, or the histories are too many."""


class Prisoners:
    """Builds the members of a user's team. Each has its own random stream."""

    def __init__(self, factory: Any, rules: SwitchRules, seed: int) -> None:
        env = switch_riddle_v0.parallel_env(**asdict(rules))
        self.factory, self.rules = factory, rules
        self.specs = [
            RiddleSpec(agent, number, env.observation_space(agent), env.action_space(agent), rules)
            for number, agent in enumerate(env.possible_agents)
        ]
        self.rngs = [generator(seed, "prisoner", spec.prisoner) for spec in self.specs]
        for spec in self.specs:
            stream = generator(seed, "action space", spec.prisoner)
            spec.action_space.seed(int(stream.integers(2**31)))

    def build(self, number: int) -> Any:
        return self.factory(self.specs[number], self.rngs[number])

    def ask(self, prisoner: Any, observation: NDArray[np.float32]) -> int:
        """Its action if it is in the room; elsewhere an action has no effect, and is read as 0."""
        in_room = observation[0]
        action = prisoner.act(observation)
        try:
            return choice(action, self.rules.num_choices) if in_room else 0
        except ValueError as error:
            raise IllegalAction(f"chose an illegal action: {error}") from None

    def random_state(self, number: int) -> object:
        generators = self.rngs[number], self.specs[number].action_space.np_random
        return [each.bit_generator.state for each in generators]


class _Replayed:
    """`Prisoners` as a `Strategy`: each history is replayed to a newly built prisoner.

    A memory is (rows, days, size + 1): the observations, then the action taken on each.
    """

    def __init__(self, prisoners: Prisoners) -> None:
        self._prisoners = prisoners

    def start(self, prisoner: int) -> NDArray[np.float32]:
        return np.empty((1, 0, self._prisoners.rules.observation_size + 1), np.float32)

    def respond(
        self, prisoner: int, memory: NDArray[np.float32], observations: NDArray[np.float32]
    ) -> tuple[NDArray[Any], NDArray[np.float32]]:
        if len(observations) > _MOST_HISTORIES:
            raise _MustSample
        today = np.pad(observations, ((0, 0), (0, 1)))[:, None]
        memory = np.concatenate([memory, today], axis=1)
        before = self._prisoners.random_state(prisoner)
        rows = np.flatnonzero(observations[:, 0])
        # Asking again, in another order, exposes generators and state that are not the harness's.
        for order, known in ((rows, -1), (rows[::-1], None)):
            for row in order:
                actions = self._replay(prisoner, memory[row, :, :-1].copy())
                if actions[:known] != memory[row, :known, -1].tolist():
                    raise _MustSample
                memory[row, -1, -1] = actions[-1]
            if self._prisoners.random_state(prisoner) != before:
                raise _MustSample
        return memory[:, -1, -1].astype(int), memory

    def _replay(self, number: int, observations: NDArray[np.float32]) -> list[int]:
        actions: list[int] = []
        try:
            prisoner, ask = self._prisoners.build(number), self._prisoners.ask
            for observation in observations:
                actions.append(ask(prisoner, observation))
        except (Exception, SystemExit) as error:
            days = (np.flatnonzero(observations[: len(actions) + 1, 0]) + 1).tolist()
            place = f"prisoner {number}, day {len(actions) + 1}, in the room on days {days}"
            raise PrisonerError(place) from error
        return actions


def _sampled_games(prisoners: Prisoners, visits: NDArray[Any], first: int) -> Floats:
    """Many games advance together, so state that prisoners share says nothing of any one game."""
    rules, games = prisoners.rules, np.arange(len(visits))
    teams: dict[tuple[int, int], Any] = {}
    rewards, state = np.zeros(len(visits)), rules.start(visits[:, 0])
    for day in range(rules.days):
        observations, actions = rules.observe_all(state), np.zeros(len(visits), rules.dtype)
        for number in range(rules.num_agents):
            for game in games.tolist():
                try:
                    if not day:
                        teams[game, number] = prisoners.build(number)
                    actions[game] += prisoners.ask(
                        teams[game, number], observations[game, number].copy()
                    )
                except (Exception, SystemExit) as error:
                    place = f"game {first + game}, prisoner {number}, day {day + 1}"
                    raise PrisonerError(place) from error
        state, paid, over = rules.step(state, actions, visits[:, (day + 1) % rules.days])
        rewards[games] = paid[games]
        games = games[~over[games]]
    return rewards


def score_team(team: Any, rules: SwitchRules, games: int, seed: int) -> Fraction | Floats:
    """The exact value of a `Strategy` or a prisoner factory, or else the rewards of `games`."""
    is_strategy = meets(team, exact.Strategy)
    if enumerable(rules):
        with suppress(_MustSample):
            strategy = team if is_strategy else _Replayed(Prisoners(team, rules, seed))
            return Fraction(exact.team_value(strategy, rules).exact or 0)
    fits("the sampled games", games * rules.days)
    (visits,) = rules.draw(generator(seed, "benchmark", "visits"), (games, rules.days))
    if is_strategy:
        return exact.play(team, rules, visits)
    prisoners, starts = Prisoners(team, rules, seed), range(0, games, _GAMES_AT_ONCE)
    return np.concatenate(
        [_sampled_games(prisoners, visits[at : at + _GAMES_AT_ONCE], at) for at in starts]
    )
