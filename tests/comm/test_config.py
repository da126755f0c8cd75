"""Settings, and how the presets read an env."""

import dataclasses
import itertools

import pytest
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import DIAL
from metarl_agents.comm.config import DIALConfig, RIALConfig
from metarl_envs import colour_digit_v0, lewis_v0, multi_step_digits_v0, switch_riddle_v0

RIDDLE, LEWIS = switch_riddle_v0.parallel_env, lewis_v0.parallel_env
BOTH = pytest.mark.parametrize("kind", [RIALConfig, DIALConfig])


@BOTH
def test_every_setting_is_checked_and_there_are_at_most_32(kind):
    assert len(dataclasses.fields(kind)) <= 32
    for field in dataclasses.fields(kind):
        for bad in (-1, float("nan"), [1]):
            with pytest.raises((ValueError, TypeError), match=field.name):
                kind(**{field.name: bad})


@BOTH
@pytest.mark.parametrize(
    "game",
    [
        lambda size: RIDDLE(max_cycles=size),
        lambda size: RIDDLE(num_agents=size, max_cycles=8, message_bits=0),
        lambda size: LEWIS(num_objects=size + 50),
    ],
    ids=["steps", "agents", "columns"],
)
def test_no_default_jumps_with_one_more(kind, game):
    configs = [vars(kind.for_env(game(size))) for size in range(5, 15)]
    for before, after in itertools.pairwise(configs):
        for name, value in after.items():
            numeric = isinstance(value, int | float)
            assert value == (pytest.approx(before[name], rel=0.4) if numeric else before[name])


@BOTH
def test_the_length_of_a_game_is_measured_where_it_is_not_stated(kind, echo):
    hidden, stated = (
        type("Long", (echo,), {"steps": 30} | own)() for own in ({}, {"max_cycles": 30})
    )
    assert kind.for_env(hidden) == kind.for_env(stated)
    assert kind.for_env(hidden).clock == 30


@BOTH
def test_no_setting_follows_from_the_length_of_the_run(kind):
    short, long = (vars(kind.for_env(LEWIS(), env_steps=steps)) for steps in (10, 10**9))
    assert short | {"env_steps": None} == long | {"env_steps": None}


def test_the_reference_has_the_authors_settings_for_each_of_their_games():
    games = RIDDLE(), RIDDLE(num_agents=4), colour_digit_v0.parallel_env()
    games += (BaseParallelWrapper(multi_step_digits_v0.parallel_env()),)
    configs = [DIALConfig.for_env(env, "reference") for env in games]
    assert [c.iterations for c in configs] == [5_000, 50_000, 20_000, 50_000]
    assert [c.channel_noise for c in configs] == [2, 2, 2, 0.5]


@pytest.mark.parametrize("sizes", [1, {"sender_0": 1}])
@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_a_channel_cannot_be_declared_away(learner, wrap, sizes):
    with pytest.raises(ValueError, match="give mute=True"):
        learner(wrap(LEWIS()), num_messages=sizes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilom": 0.1}, "did you mean 'epsilon'"),
        ({"preset": "refrence"}, "did you mean 'reference'"),
        ({"unit": "gumble"}, "did you mean 'gumbel'"),
        ({"num_messages": 4}, "this env declares num_messages"),
        ({"selection": "last", "restarts": 5}, "throw the restarts away"),
        ({"width": 4096, "depth": 32}, "the networks would hold"),
        ({"batch_size": 10**5, "width": 4096}, "100,000 games would hold"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        DIAL(RIDDLE(), **settings).learn(1)
