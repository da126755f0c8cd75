import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pettingzoo
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test, state_test
from scipy import stats

from metarl_envs import native_vector
from metarl_envs.switch_riddle_v0 import env as aec_env
from metarl_envs.switch_riddle_v0 import parallel_env, vector_env

PINNED = json.loads((Path(__file__).parents[1] / "envs/fixtures/trajectories.json").read_text())
VARIANTS = [
    {},
    {"num_agents": 2, "message_bits": 0},
    {"num_agents": 8, "message_bits": 2, "self_knowledge": True},
    {"num_agents": 64, "message_bits": 8, "max_cycles": 300},
]


def visitors(env, days, seed=None):
    """Who is in the room on each day, over as many silent games as it takes."""
    env.reset(seed=seed)
    names = []
    for _ in range(days):
        names.append(env.possible_agents.index(env.occupant))
        env.step({env.occupant: 0})
        if not env.agents:
            env.reset()
    return names


# The tests warn of any all-zero observation, which is what a cell shows.
@pytest.mark.filterwarnings("error", "ignore:.*numpy array is all zeros")
@pytest.mark.parametrize("arguments", [*VARIANTS[:3], {"max_cycles": 1}])
def test_passes_pettingzoos_tests(arguments):
    api_test(aec_env(**arguments), num_cycles=50)
    parallel_api_test(parallel_env(**arguments), num_cycles=50)
    seed_test(lambda: aec_env(**arguments), num_cycles=20)
    parallel_seed_test(lambda: parallel_env(**arguments), num_cycles=20)
    state_test(aec_env(**arguments), parallel_env(**arguments))


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="the registry is from PettingZoo 1.27")
@pytest.mark.parametrize("form", ["parallel", "aec"])
def test_is_in_pettingzoos_registry(form):
    env = pettingzoo.make(form, "metarl/SwitchRiddle-v0", num_agents=4, max_cycles=7)
    assert (len(env.possible_agents), env.max_cycles) == (4, 7)


def test_the_pinned_visitors_stay():
    assert visitors(parallel_env(), 40, seed=4) == PINNED["metarl/SwitchRiddle-v0"]


@given(st.integers(2, 5), st.integers(0, 2), st.integers(0, 2**32))
def test_games_follow_the_rules_as_written_plainly(count, bits, seed):
    env = parallel_env(num_agents=count, message_bits=bits, self_knowledge=True)
    rng, days, messages = np.random.default_rng(seed), 4 * count - 6, 2**bits
    for game in range(10):
        observations, _ = env.reset(seed=seed + game)
        switch, been = 0, set()
        for day in range(days):
            occupant = env.occupant
            for number, name in enumerate(env.possible_agents):
                seen = [1, *np.eye(messages)[switch]] if name == occupant else [0] * (1 + messages)
                known = [*np.eye(count)[number], day / days, name in been]
                assert observations[name] == pytest.approx(np.array(seen + known, float))
            been.add(occupant)
            assert env.state()[count + messages : -1].tolist() == [n in been for n in env.agents]
            switch, tells = rng.integers(messages), rng.random() < 0.15
            actions = {name: rng.integers(2 * messages) for name in env.agents}
            actions[occupant] = 2 * switch + tells
            observations, rewards, terminated, truncated, _ = env.step(actions)
            assert set(rewards.values()) == {(1 if len(been) == count else -1) if tells else 0}
            assert set(terminated.values()) == {tells or day == days - 1}
            assert not any(truncated.values())
            if tells:
                break
        assert not env.agents
        assert not np.any(list(observations.values()))


def test_the_last_prisoner_may_tell_on_a_first_visit_and_outsiders_tell_in_vain():
    env = parallel_env(max_cycles=100)
    env.reset(seed=0)
    been = set()
    while len(been := been | {env.occupant}) < 3:
        rewards = env.step({name: int(name != env.occupant) for name in env.agents})[1]
        assert set(rewards.values()) == {0}
    assert set(env.step({env.occupant: 1})[1].values()) == {1}


@pytest.mark.parametrize("arguments", VARIANTS)
def test_the_three_forms_agree_on_the_same_noise(arguments):
    single, turns = parallel_env(**arguments), aec_env(**arguments)
    batch = native_vector(single, 1, AutoresetMode.DISABLED)
    rng, rules = np.random.default_rng(0), single.rules
    for seed in range(2 if rules.num_agents > 8 else 12):
        observations, rows = single.reset(seed=seed)[0], batch.reset(seed=seed)[0]
        turns.reset(seed=seed)
        while single.agents:
            np.testing.assert_array_equal(rows[0], list(observations.values()))
            actions = 2 * rng.integers(rules.num_messages, size=rules.num_agents)
            actions += rng.random() < 1 / rules.days
            for action in actions:
                assert (turns.last()[0] == observations[turns.agent_selection]).all()
                turns.step(action)
            step = single.step(dict(zip(single.agents, actions, strict=True)))
            observations, rewards, terminated = step[:3]
            rows, reward, over, _, _ = batch.step(actions[None])
            assert (reward[0], over[0]) == (rewards["prisoner_0"], terminated["prisoner_0"])
            assert (turns.rewards, turns.terminations) == (rewards, terminated)
            np.testing.assert_array_equal(batch.state()[0], single.state())
        assert not rows.any()


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("count", [3, 9])
def test_batched_games_start_afresh_and_pay_by_the_rules(mode, count):
    games, rng = vector_env(200, num_agents=count, autoreset_mode=mode), np.random.default_rng(0)
    seen = games.reset(seed=0)[0]
    been, switch, days = np.zeros((200, count), bool), np.zeros(200, int), np.zeros(200, int)
    for _ in range(80):
        in_room = seen[..., 0] == 1
        playing = in_room.any(axis=1)
        assert playing.all() or mode is AutoresetMode.NEXT_STEP
        assert (seen[in_room][:, 2] == switch[playing]).all()
        message, tells = rng.integers(2, size=200), (rng.random(200) < 0.2 / count) & playing
        actions = np.where(in_room, (2 * message + tells)[:, None], 3)
        seen, rewards, over, _, _ = games.step(actions)
        been, days = been | in_room, days + playing
        assert (rewards == tells * np.where(been.all(axis=1), 1, -1)).all()
        assert (over == (tells | (days == games.rules.days))).all()
        switch = message * (playing & ~over)
        been[over], days[over] = False, 0
        if mode is AutoresetMode.DISABLED:
            seen = games.reset(options={"reset_mask": over})[0]


def test_visitors_are_uniform_and_independent():
    pairs = np.reshape(visitors(parallel_env(), 9000, seed=0), (-1, 2)) @ (3, 1)
    assert stats.chisquare(np.bincount(pairs)).pvalue > 1e-3


def test_copies_of_a_new_env_differ_and_copies_of_a_seeded_one_agree():
    env = parallel_env()
    assert len({tuple(visitors(pickle.loads(pickle.dumps(env)), 40)) for _ in range(8)}) == 8
    env.reset(seed=1)
    assert visitors(copy.deepcopy(env), 40) == visitors(env, 40)


def test_bad_actions_are_named_and_change_nothing():
    env, other = parallel_env(), parallel_env()
    with pytest.raises(ResetNeeded):
        env.step({})
    env.reset(seed=0)
    other.reset(seed=0)
    outsider = next(name for name in env.agents if name != env.occupant)
    for actions, message in [
        *(({env.occupant: bad}, f"action of {env.occupant}") for bad in (-1, 4, 1.5, np.nan, [1])),
        ({env.occupant: 0, outsider: 9}, f"action of {outsider}"),
        ({outsider: 0}, f"{env.occupant} is in the room"),
        ({env.occupant: 0, "prisoner0": 0}, "did you mean 'prisoner_0'"),
        ([0, 0, 0], "must be a dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            env.step(actions)
    assert (env.state() == other.state()).all()
    assert visitors(env, 30) == visitors(other, 30)
    env.step({env.occupant: 1})
    with pytest.raises(ResetNeeded):
        env.step(dict.fromkeys(env.possible_agents, 1))


def test_the_aec_form_refuses_a_bad_action_on_its_own_turn():
    env = aec_env()
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action of prisoner_0"):
        env.step(4)
    assert env.agent_selection == "prisoner_0"
    for _ in range(3):
        env.step(1)
    with pytest.raises(ValueError, match="must step with None"):
        env.step(1)


def test_writing_into_an_observation_or_info_has_no_effect():
    env = parallel_env()
    observations, infos = env.reset(seed=0)
    expected = copy.deepcopy(observations)
    observations["prisoner_0"][:] = 5
    infos["prisoner_0"]["note"] = 1
    assert infos["prisoner_1"] == {}
    np.testing.assert_array_equal(observations["prisoner_1"], expected["prisoner_1"])
    np.testing.assert_equal(env.reset(seed=0)[0], expected)


@pytest.mark.parametrize("form", [parallel_env, aec_env, vector_env])
@pytest.mark.parametrize(
    "arguments", [{"num_agents": 1}, {"message_bits": -1}, {"max_cycles": 0}, {"num_agent": 3}]
)
def test_a_bad_argument_is_named(form, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        form(**arguments)


def test_nothing_can_be_read_before_the_first_reset():
    turns = aec_env()
    for read in (turns.last, turns.agent_iter, turns.state, vector_env().state):
        with pytest.raises(ResetNeeded):
            read()
    with pytest.raises(ResetNeeded):
        turns.observe("prisoner_0")


def batched_days(games, days=20):
    return [games.step(np.full((games.num_envs, 3), 2))[:3] for _ in range(days)]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_mid_game_goes_on_as_the_original(clone):
    env, games = parallel_env(), vector_env(4)
    visitors(env, 3, seed=1)
    other = clone(env)
    assert (other.state() == env.state()).all()
    if clone is copy.deepcopy:  # a pickled game goes on to games of its own
        assert visitors(other, 40) == visitors(env, 40)
    games.reset(seed=1)
    batched_days(games, 3)
    np.testing.assert_equal(batched_days(clone(games)), batched_days(games))


def test_reseeding_repeats_the_visitors():
    env, games = parallel_env(), vector_env(4)
    assert visitors(env, 23, seed=1) == visitors(env, 23, seed=1) != visitors(env, 23, seed=2)
    np.testing.assert_equal(*([games.reset(seed=1), batched_days(games)] for _ in range(2)))


@pytest.mark.parametrize("bad", [-1, 4, 1.5, np.nan])
def test_batched_games_are_untouched_by_bad_actions_and_by_writes(bad):
    games, other = vector_env(2), vector_env(2)
    games.reset(seed=0)[0].fill(7)
    games.state().fill(7)
    other.reset(seed=0)
    with pytest.raises(ValueError, match=f"(?s)actions.* must be .*integer.*{bad}"):
        games.step([[2, 2, 2], [2, bad, 2]])
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        games.step([2, 2])
    for _ in range(15):
        (ours,), (theirs,) = batched_days(games, 1), batched_days(other, 1)
        np.testing.assert_equal(ours, theirs)
        for array in ours:
            array[...] = array == 0
