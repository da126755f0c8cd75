import itertools
import json
from fractions import Fraction

import numpy as np
import pytest

from metarl_agents.baselines import baseline
from metarl_agents.riddle import baselines as riddle
from metarl_envs import SwitchRules
from metarl_envs.exact import oracle_value, team_value
from metarl_envs.exact.best_response import best_response
from metarl_envs.exact.protocol_search import TableProtocol, search_protocol


def enumerated(strategy, rules):
    return team_value(strategy, rules).exact * rules.num_agents**rules.days


def arbitrary_protocols(rules, rng):
    shape = (rules.num_agents, (rules.num_messages + 1) ** rules.days)
    messages = rng.integers(rules.num_messages, size=shape)
    return (2 * messages + (rng.random(shape) < 0.2)).astype(np.uint8)


def best_by_recursion(protocols, me, rules):
    """Try every action in every situation that the prisoner can tell apart, game by game."""
    base = rules.num_messages + 1

    def reward(visits, day):
        return 1 if len(set(visits[: day + 1])) == rules.num_agents else -1

    def value(games, day):  # a game is its visits, the switch, and everyone's history
        if day == rules.days or not games:
            return 0
        total, outside = 0, []
        for visits, switch, histories in games:
            if (who := visits[day]) != me:
                histories = {**histories, who: histories.get(who, 0) + (switch + 1) * base**day}
                message, tell = divmod(int(protocols[who, histories[who]]), 2)
                total += tell * reward(visits, day)
                outside += [(visits, message, histories)] * (not tell)
        for seen in range(rules.num_messages):
            here = [(v, h) for v, switch, h in games if v[day] == me and switch == seen]
            saying = (value([(v, m, h) for v, h in here], day + 1) for m in range(base - 1))
            total += max(sum(reward(v, day) for v, _ in here), *saying)
        return total + value(outside, day + 1)

    sequences = itertools.product(range(rules.num_agents), repeat=rules.days)
    return value([(visits, 0, {}) for visits in sequences], 0)


@pytest.mark.parametrize(
    "rules", [SwitchRules(3), SwitchRules(2, 2, 4), SwitchRules(3, 0), SwitchRules(4, 1, 5)]
)
def test_a_best_response_is_optimal_and_worth_what_it_claims(rules, rng):
    protocols = arbitrary_protocols(rules, rng)
    for prisoner in range(rules.num_agents):
        before = protocols.copy()
        total = best_response(protocols, prisoner, rules, rng)
        assert total == best_by_recursion(before, prisoner, rules)
        assert total == enumerated(TableProtocol(rules, protocols), rules)
        assert (np.delete(protocols, prisoner, 0) == np.delete(before, prisoner, 0)).all()


def test_a_noisy_response_is_worse_but_still_worth_what_it_claims(rng):
    rules = SwitchRules(3)
    protocols = search_protocol(rules)[0].actions
    total = best_response(protocols, 1, rules, rng, noise=50, needs_signal=True)
    assert total == enumerated(TableProtocol(rules, protocols), rules) < 540


@pytest.mark.parametrize(
    ("name", "prisoners", "total"),
    [
        ("last-day", 3, 351),
        ("last-day", 4, 588_464),
        ("best-known", 3, 540),
        ("best-known", 4, 814_404),
    ],
)
def test_riddle_baselines_by_enumeration(name, prisoners, total):
    rules = SwitchRules(prisoners)
    assert enumerated(baseline(name).strategy(rules), rules) == total


@pytest.mark.parametrize(
    "rules", [SwitchRules(2), SwitchRules(3, 2, 4), SwitchRules(3, self_knowledge=True)]
)
def test_best_known_meets_the_oracle_in_other_small_games(rules):
    assert team_value(baseline("best-known").strategy(rules), rules).exact == oracle_value(rules)


def test_the_search_is_seeded_and_keeps_its_best_restart():
    rules, values = SwitchRules(3), []
    first, value = search_protocol(rules, seed=1, restarts=4, rounds=2, progress=values.append)
    again, _ = search_protocol(rules, seed=1, restarts=4, rounds=2)
    other, _ = search_protocol(rules, seed=2, restarts=4, rounds=2)
    assert len(set(values)) > 1
    assert value == max(values) == team_value(first, rules).exact
    assert np.array_equal(first.actions, again.actions)
    assert not np.array_equal(first.actions, other.actions)


def test_the_command_writes_a_protocol_in_the_form_of_the_stored_one(tmp_path, capsys):
    riddle.search(tmp_path / "found.npz", num_agents=3)
    assert "wrote the best, 540/729" in capsys.readouterr().out
    rules = SwitchRules(3)
    with np.load(tmp_path / "found.npz") as found, np.load(riddle.STORED) as stored:
        assert team_value(TableProtocol(rules, found["actions"]), rules).exact == Fraction(540, 729)
        written, shipped = (json.loads(str(file["metadata"])) for file in (found, stored))
    for key in ("format_version", "env_id", "search"):
        assert written[key] == shipped[key]


@pytest.mark.parametrize("rules", [SwitchRules(5), SwitchRules(64), SwitchRules(2, 8, 3)])
def test_a_search_past_the_limit_is_refused(rules):
    with pytest.raises(ValueError, match="protocol search"):
        search_protocol(rules)


@pytest.mark.parametrize(
    ("other", "message"), [(SwitchRules(3, 1, 2), "prisoner"), (SwitchRules(2, 1, 3), "for 2 days")]
)
def test_a_protocol_refuses_a_game_beyond_its_table(other, message):
    protocol, _ = search_protocol(SwitchRules(2), restarts=1)
    with pytest.raises(ValueError, match=message):
        team_value(protocol, other)
