"""Levers, attributes and tiny Hanabi, against brute force."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, permutations, product

import numpy as np
import pytest

from metarl_envs import (
    attributes_v0,
    levers_v0,
    predator_prey_v0,
    tiny_hanabi_v0,
    traffic_junction_v0,
)
from metarl_envs.games.protocol import draw_distinct


def test_distinct_draws_give_every_sequence_alike():
    counts = Counter(zip(*draw_distinct(np.random.default_rng(0), (24_000,), 3, 4), strict=True))
    assert counts.keys() == set(permutations(range(4), 3))
    assert all(abs(count - 1000) < 130 for count in counts.values())


def test_only_the_last_pull_pays_and_an_agent_sees_only_its_number():
    env = levers_v0.parallel_env(pool=9)
    first = np.array([*env.reset(seed=0)[0].values()])
    assert (first.sum(axis=1) == 1).all()
    assert first.sum(axis=0).max() == 1
    for levers, reward in ([0, 1, 2, 3, 4], 0), ([4, 3, 2, 1, 0], 0), ([0, 3, 3, 1, 0], 2 / 4):
        seen, rewards, *_ = env.step(dict(zip(env.agents, levers, strict=True)))
        assert set(rewards.values()) == {reward}
        assert (np.array([*seen.values()]) == first * bool(env.agents)).all()
    assert env.anonymous
    assert not env.agents


def test_no_silent_team_of_anonymous_agents_beats_the_levers_silent_value():
    teams = list(combinations(range(7), 3))
    best = max(
        sum(len({levers[number] for number in team}) - 1 for team in teams)
        for levers in product(range(3), repeat=7)
    )
    assert levers_v0.parallel_env(num_agents=3, pool=7).silent_value == Fraction(best, 2 * 35)


@pytest.mark.parametrize(("attributes", "values", "held"), [(3, 4, 12), (2, 2, 1), (2, 10, 20)])
def test_held_out_combinations_are_new_but_their_values_are_not(attributes, values, held):
    env = attributes_v0.parallel_env(attributes=attributes, values=values)
    dealt = []
    for each in (env, env.held_out()):
        labels = each.rules.meanings(0, each.as_vector(3000).reset(seed=0)[0][:, 0])
        dealt.append(set(zip(*labels.values(), strict=True)))
    train, test = dealt
    assert train ^ test == set(product(range(values), repeat=attributes))
    assert len(test) == held
    assert all(set(column) == set(range(values)) for column in zip(*train, strict=True))


def test_the_receiver_hears_only_length_messages_and_is_paid_for_each_attribute():
    env = attributes_v0.parallel_env(length=2, cost=0.125)
    seen = env.reset(seed=0)[0]["sender_0"]
    first, second, third = seen[1:13].reshape(3, 4).argmax(axis=1)
    heard, paid = [], []
    for answer in (first, first, first, (second + 1) % 4, third):
        seen, rewards, _, _, infos = env.step({"sender_0": 3, "receiver_0": answer})
        heard.append(seen["receiver_0"][1:5].tolist())
        paid.append(rewards["sender_0"])
    assert heard == [[0, 0, 0, 1]] * 2 + [[0, 0, 0, 0]] * 3
    assert paid == pytest.approx([-0.125, -0.125, 1 / 3, 0, 1 / 3])
    assert (env.agents, infos["receiver_0"]) == ([], {"success": 0})


def test_tiny_hanabi_has_open_spiels_payoffs_and_its_stated_values():
    """The default payoffs of open_spiel/games/tiny_hanabi/tiny_hanabi.cc."""
    listed = "10 0 0 4 8 4 10 0 0  0 0 10 4 8 4 0 0 10  0 0 10 4 8 4 0 0 0  10 0 0 4 8 4 10 0 0"
    payoffs = np.array(listed.split(), int).reshape(2, 2, 3, 3)
    games, rng = tiny_hanabi_v0.vector_env(1000), np.random.default_rng(0)
    cards = games.reset(seed=0)[0][..., :2].argmax(axis=2).T
    actions = rng.integers(3, size=(2, 1000, 2))
    seen, rewards, *_ = games.step(actions[0])
    assert not rewards.any()
    assert (seen[:, 1, 2:].argmax(axis=1) == actions[0, :, 0]).all()
    paid = games.step(actions[1])[1]
    assert (paid == payoffs[cards[0], cards[1], actions[0, :, 0], actions[1, :, 1]]).all()

    def value(hints):
        """With the second player's best response."""
        totals = np.zeros((3, 2, 3))
        for card, hint in enumerate(hints):
            totals[hint] += payoffs[card, :, hint]
        return totals.max(axis=2).sum() / 4

    assert max(map(value, product(range(3), repeat=2))) == games.optimal_value
    assert max(value([hint, hint]) for hint in range(3)) == games.silent_value


@pytest.mark.parametrize(
    ("game", "arguments", "message"),
    [
        (traffic_junction_v0, {"level": "haard"}, "unknown level 'haard'; did you mean 'hard'"),
        (traffic_junction_v0, {"vision": -1}, "vision must be a whole number from 0 to 7"),
        (traffic_junction_v0, {"vision": 0.5}, "vision must be a whole number"),
        (traffic_junction_v0, {"arrival_chance": 2}, "arrival_chance must be .* from 0 to 1"),
        (traffic_junction_v0, {"max_cycles": 0}, "max_cycles must be"),
        (predator_prey_v0, {"level": "hard"}, "unknown level 'hard'; choose from easy, medium"),
        (predator_prey_v0, {"levle": "easy"}, "did you mean 'level'"),
        (levers_v0, {"pool": 4}, "pool must be a whole number from 5"),
        (levers_v0, {"num_agents": 1}, "num_agents must be a whole number from 2"),
        (attributes_v0, {"attributes": 10, "values": 10}, r"values \*\* attributes must be"),
        (attributes_v0, {"split": "tset"}, "did you mean 'test'"),
        (attributes_v0, {"length": 0}, "length must be"),
        (tiny_hanabi_v0, {"cards": 3}, "unknown argument of tiny_hanabi_v0 'cards'"),
    ],
)
def test_bad_arguments_are_named(game, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        game.parallel_env(**arguments)
