import itertools
import random
from fractions import Fraction
from typing import ClassVar

import numpy as np
import pytest

from metarl_agents import RIAL
from metarl_agents.benchmark import AgentError, RiddleSuite, compare, evaluate
from metarl_agents.riddle import prisoners
from metarl_envs import SwitchRules, exact, switch_riddle_v0


class LastDay:
    def __init__(self, spec, rng):
        self.spec, self.rng, self.day = spec, rng, 0

    def act(self, observation):
        self.day += 1
        return int(self.day == self.spec.rules.days)


class Newcomers:
    """Each flips the switch on a first visit, and tells on one that finds it off late enough."""

    def __init__(self, spec, rng):
        self.day, self.new = 0, True

    def act(self, observation):
        self.day += 1
        in_room, _, on = observation.astype(int).tolist()
        first, self.new = self.new and in_room, self.new and not in_room
        return 2 * (on ^ first) + (first and not on and self.day > 2)


def by_brute_force(factory):
    total = 0
    for visits in itertools.product(range(3), repeat=6):
        team, switch = [factory(None, None) for _ in range(3)], 0
        for day, visitor in enumerate(visits):
            sights = [[1, 1 - switch, switch] if n == visitor else [0, 0, 0] for n in range(3)]
            actions = [p.act(np.array(sight)) for p, sight in zip(team, sights, strict=True)]
            switch, tell = divmod(actions[visitor], 2)
            if tell:
                total += 1 if len(set(visits[: day + 1])) == 3 else -1
                break
    return Fraction(total, 729)


def test_a_deterministic_team_is_scored_exactly():
    assert evaluate(LastDay, "switch-3-v0").exact == Fraction(351, 729)
    result = evaluate(Newcomers, "switch-3-v0")
    assert result.exact == by_brute_force(Newcomers) == Fraction(540, 729)
    assert result.ci95 == (result.mean, result.mean)
    assert (result.score, result.regret) == (1, 0)
    assert compare(result, evaluate("last-day", "switch-3-v0")).half_width == 0


def test_the_built_in_teams_have_their_known_values():
    assert evaluate("best-known", "switch-3-v0").exact == Fraction(540, 729)
    assert evaluate("last-day", "switch-4-v0").score == pytest.approx(0.561203 / 0.780602, abs=1e-6)


@pytest.mark.parametrize(
    "coin",
    [
        lambda self: self.rng.integers(2),
        lambda self: self.spec.action_space.sample() % 2,
        lambda self, outside=random.Random(0): outside.getrandbits(1),  # noqa: B008
    ],
)
def test_a_team_that_tosses_a_coin_on_the_last_day_is_sampled(coin):
    class Tosser(LastDay):
        def act(self, observation):
            return super().act(observation) and coin(self)

    result = evaluate(Tosser, "switch-3-v0", num_tasks=2500)
    assert result.exact is None
    assert result.returns.shape == (2500, 1)
    assert abs(result.mean - 351 / 729 / 2) < result.ci95[1] - result.ci95[0] < 0.06
    difference = compare(result, evaluate("last-day", "switch-3-v0"))
    assert difference.mean == pytest.approx(result.mean - 351 / 729)


def test_prisoners_who_share_a_variable_do_not_get_the_oracles_score():
    class Whisperer:
        visitors: ClassVar[set[int]] = set()

        def __init__(self, spec, rng):
            self.number = spec.prisoner
            self.visitors.clear()

        def act(self, observation):
            if observation[0]:
                self.visitors.add(self.number)
            return int(len(self.visitors) == 3)

    assert evaluate(Whisperer, "switch-3-v0", num_tasks=1000).score < 0.1


def test_too_many_histories_are_sampled(monkeypatch):
    monkeypatch.setattr(prisoners, "_MOST_HISTORIES", 10)
    assert evaluate(LastDay, "switch-3-v0", num_tasks=30).returns.shape == (30, 1)


def test_past_enumeration_prisoners_and_strategies_play_the_same_games():
    suite = RiddleSuite("six", SwitchRules(num_agents=6), num_tasks=400)
    own, built_in = evaluate(LastDay, suite), evaluate("last-day", suite)
    assert own.exact is None
    assert own.totals.tolist() == built_in.totals.tolist()
    assert abs(own.mean - (2 * own.optimal - 1)) < own.ci95[1] - own.ci95[0]


@pytest.mark.parametrize("num_agents", [3, 6])
@pytest.mark.parametrize(
    ("act", "complaint"), [(lambda: 4, "chose an illegal action"), (lambda: 1 / 0, "raised Zero")]
)
def test_a_failure_names_the_prisoner_and_the_day(num_agents, act, complaint):
    class Faulty(LastDay):
        def act(self, observation):
            super().act(observation)
            return act() if (self.spec.prisoner, self.day) == (1, 3) else 0

    with pytest.raises(AgentError, match=f"'Faulty', .*prisoner 1, day 3.*: {complaint}"):
        evaluate(Faulty, RiddleSuite("mine", SwitchRules(num_agents), num_tasks=50))


def test_a_trained_team_is_scored_exactly_and_only_where_it_fits():
    rial = RIAL(switch_riddle_v0.parallel_env(), batch_size=8, width=8)
    expected = exact.team_value(rial.team(), SwitchRules()).exact
    assert evaluate(rial, "switch-3-v0").exact == expected
    assert evaluate(rial.team(), "switch-3-v0").exact == expected
    with pytest.raises(ValueError, match=r"RIAL: .*cannot be scored"):
        evaluate(rial, "switch-4-v0")
    with pytest.raises(ValueError, match="a team of 3, and switch-4-v0 has 4"):
        evaluate(rial.team(), "switch-4-v0")
    with pytest.raises(ValueError, match="plays suites of games"):
        evaluate(rial.team(), "mdp-10-v0")
    with pytest.raises(ValueError, match=r"RIAL: .*cannot be scored"):
        evaluate(rial, "mdp-10-v0")
