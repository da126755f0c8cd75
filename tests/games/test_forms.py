"""Every game, through every adapter."""

import copy
import pickle
from dataclasses import dataclass, fields, make_dataclass

import cloudpickle
import numpy as np
import pettingzoo
import pytest
from gymnasium.vector import AutoresetMode
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, state_test

from metarl_agents.measures import Memoryless
from metarl_agents.rl.channels import channel_of
from metarl_envs import SwitchRules, lewis_v0, native_vector, switch_riddle_v0
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.adapters.game_registry import GAMES, RULES, Forms, register_game
from metarl_envs.adapters.game_table import TabledGame
from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.arrays import astype, one_hot
from metarl_envs.games.protocol import stacked
from metarl_envs.wrappers import AddChannel


def imperfect(forms):
    """Noise and cost, for a game that has a channel."""
    noisy = "noise" in {field.name for field in fields(forms.rules)}
    return {"noise": 0.3, "cost": 0.125} if noisy else {}


@pytest.fixture(params=[*RULES, "from outside"])
def forms(request, relay):
    return Forms(RULES.get(request.param, relay))


@pytest.mark.filterwarnings("ignore")  # of agents' names, and of spaces that differ by agent
def test_passes_pettingzoos_tests(forms):
    api_test(forms.env(**imperfect(forms)), num_cycles=10)
    parallel_api_test(forms.parallel_env(), num_cycles=10)
    parallel_seed_test(lambda: forms.parallel_env(**imperfect(forms)), num_cycles=10)
    state_test(forms.env(), forms.parallel_env())


@pytest.mark.parametrize("clear", [True, False])
def test_the_three_forms_play_and_show_the_same_games(forms, clear):
    shown = {**({} if clear else imperfect(forms)), "render_mode": "ansi"}
    single, turns = forms.parallel_env(**shown), forms.env(**shown)
    batch, rng = forms.vector_env(1, **shown), np.random.default_rng(0)
    for seed in range(6):
        seen, rows = single.reset(seed=seed)[0], batch.reset(seed=seed)[0]
        turns.reset(seed=seed)
        while single.agents:
            actions = rng.integers(single.rules.action_counts)
            for name, row, action in zip(single.agents, rows[0], actions, strict=True):
                assert seen[name] in single.observation_space(name)
                assert row.tolist() == np.pad(seen[name], (0, len(row) - len(seen[name]))).tolist()
                assert turns.last()[0].tolist() == seen[name].tolist()
                turns.step(action)
            seen, rewards, ended, _, infos = single.step(dict(zip(seen, actions, strict=True)))
            rows, reward, over, _, info = batch.step(actions[None])
            assert {*over} == {*ended.values()}
            assert reward[0] == pytest.approx(np.mean([*rewards.values()]))
            assert (info.pop("rewards", reward)[0] == [*rewards.values()]).all()
            assert {key for key in info if key[0] != "_"} == infos[name].keys()
            for key in infos[name]:
                assert (info[key][0] == [each[key] for each in infos.values()]).all()
            assert (turns.rewards, turns.infos) == (rewards, infos)
            assert batch.state()[0].tolist() == single.state().tolist()
            assert single.state() in single.state_space
            assert batch.render() == (single.render(),)
        assert not rows.any()


def test_frames_are_pictures_that_change(forms):
    env = forms.parallel_env(render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    while env.agents:
        env.step(dict.fromkeys(env.agents, 1))
    assert (first.shape, first.dtype) == ((400, 640, 3), np.uint8)
    assert (env.render() != first).any()


def test_play_bears_out_each_games_channel_and_leaves_the_env_alone(forms):
    env = forms.parallel_env()
    assert channel_of(env) == env.channel
    assert env.channel is None or env.channel.hears
    assert not env.agents


def test_a_copy_in_mid_game_goes_on_as_the_original(forms):
    games = forms.vector_env(4, **imperfect(forms))
    actions = np.ones(games.action_space.shape, int)
    games.reset(seed=0)
    games.step(actions)
    copied = pickle.loads(cloudpickle.dumps(games))
    np.testing.assert_equal(*([env.step(actions) for _ in range(8)] for env in (games, copied)))


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_lanes_that_are_out_of_step_each_play_whole_games(relay, mode):
    games, steps = VectorGame(relay(), 6, mode), np.zeros(6, int)
    seen = games.reset(seed=0)[0]
    numbers, waiting = set(), np.zeros(6, bool)
    for turn in range(30):
        numbers.add(tuple(seen[:, 0].argmax(axis=1)))
        seen, rewards, over, _, _ = games.step(seen.argmax(axis=2))
        steps += ~waiting
        assert over.tolist() == (steps == 3).tolist() == (rewards == 1).tolist()
        steps[over], waiting = 0, over & (mode is AutoresetMode.NEXT_STEP)
        again = over if mode is AutoresetMode.DISABLED else np.zeros(6, bool)
        again = again | (np.arange(6) == turn)
        if again.any():
            seen = games.reset(options={"reset_mask": again})[0]
            steps[again], waiting = 0, waiting & ~again
    assert len(numbers) > 10


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("arguments", [{}, {"num_agents": 4, "self_knowledge": True}])
def test_the_table_plays_exactly_as_the_rules_do(mode, arguments):
    tabled = switch_riddle_v0.vector_env(16, autoreset_mode=mode, render_mode="ansi", **arguments)
    plain = VectorGame(SwitchRules(**arguments), 16, mode, "ansi")
    assert type(tabled) is TabledGame
    rng, both = np.random.default_rng(0), (tabled, plain)
    np.testing.assert_equal(*(env.reset(seed=3) for env in both))
    for _ in range(60):
        shape = plain.action_space.shape
        actions = 2 * rng.integers(2, size=shape) + (rng.random(shape) < 0.15)
        steps = [(*env.step(actions), env.state(), env.render()) for env in both]
        np.testing.assert_equal(*steps)
        mask = (rng.random(16) < 0.03) | (steps[0][2] & (mode is AutoresetMode.DISABLED))
        if mask.any():
            np.testing.assert_equal(*(env.reset(options={"reset_mask": mask}) for env in both))


@pytest.mark.parametrize(
    "make",
    [
        lambda: switch_riddle_v0.parallel_env(max_cycles=30),
        lambda: AddChannel(lewis_v0.parallel_env(num_messages=1, length=30), 4, noise=1),
    ],
)
def test_pickles_of_a_used_game_finish_it_alike_and_then_differ_unless_seeded(make):
    def game(env, **reset):
        if reset:
            env.reset(**reset)
        seen = []
        while env.agents:
            last = env.step(dict.fromkeys(env.agents, 0))[0][env.possible_agents[-1]]
            seen += last[-4:].tolist()
        return tuple(seen)

    (env := make()).reset(seed=0)
    envs = env, copy.deepcopy(env), *(pickle.loads(pickle.dumps(env)) for _ in range(2))
    assert len({game(each) for each in envs}) == 1
    original, snapshot, *pickles = (game(each, seed=None) for each in envs)
    assert snapshot == original
    assert len({original, *pickles}) == 3
    assert len({(game(each, seed=1), game(each, seed=None)) for each in envs}) == 1


def test_each_agent_has_its_own_range_of_actions():
    single, batch = (make(num_messages=2) for make in (lewis_v0.parallel_env, lewis_v0.vector_env))
    single.reset(seed=0)
    batch.reset(seed=0)
    with pytest.raises(ValueError, match="sender_0 must be an integer from 0 to 1, got 5"):
        single.step({"sender_0": 5, "receiver_0": 5})
    with pytest.raises(ValueError, match=r"actions\[0, 0\] must be an integer from 0 to 1"):
        batch.step([[5, 5]])
    with pytest.raises(ValueError, match="receiver_0 is to act, but has no action"):
        single.step({"sender_0": 0})
    with pytest.raises(ValueError, match="fixed length must be a whole number of at least 2"):
        single.max_cycles = 1


def test_the_callers_actions_are_not_kept():
    games, actions = lewis_v0.vector_env(1, length=2), np.array([[3, 0]])
    games.reset(seed=0)
    games.step(actions)
    before = games.state()
    actions[:] = 0
    assert games.state().tolist() == before.tolist()


def test_a_game_from_outside_is_served_by_id(relay, monkeypatch):
    monkeypatch.setitem(RULES, "mine/Relay-v0", None)  # so that both are put back
    monkeypatch.setitem(GAMES, "mine/Relay-v0", None)
    register_game("mine/Relay-v0", relay)
    env = GAMES["mine/Relay-v0"](size=4, cost=0.5)
    assert (env.env_id, env.arguments) == ("mine/Relay-v0", {"size": 4, "cost": 0.5, "column": 0})
    assert native_vector(env, 5).observation_space.shape == (5, 3, 4)
    if hasattr(pettingzoo, "make"):
        assert pettingzoo.make("aec", "mine/Relay-v0", size=5).action_space("third").n == 5
    with pytest.raises(ValueError, match="reserved"):
        register_game("metarl/Relay-v0", relay)
    with pytest.raises(ValueError, match="did you mean 'size'"):
        GAMES["mine/Relay-v0"](sise=4)


def test_a_game_from_outside_may_have_stacks_and_rewards_of_its_own(registries_restored):
    @dataclass(frozen=True)
    class Echoes:
        """Each agent is paid its number for saying it."""

        agents, max_steps, own_rewards = ("a", "b"), 1, True
        observation_sizes = action_counts = (3, 3)

        def draw(self, rng, shape):
            return (rng.integers(3, size=(*shape, 2)),)

        def outcomes(self):
            return (np.indices((3, 3)).reshape(2, -1).T,)

        def start(self, numbers):
            return 0, astype(numbers, int).T

        def step(self, state, actions):
            return state, state[1] * (stacked(actions) == state[1]), True

        def observe(self, state, agent):
            return one_hot(state[1][agent], 3)

    forms = register_game("mine/Echoes-v0", Echoes)
    assert forms.parallel_env().exact_value(Memoryless(lambda agent, seen: seen.argmax(1))) == 1
    games = forms.vector_env(9)
    numbers = games.reset(seed=0)[0].argmax(axis=2)
    assert (games.step(numbers)[4]["rewards"] == numbers).all()


def test_the_arguments_make_a_game_again_whose_default_is_not_free(relay):
    costly = make_dataclass("Costly", [("cost", float, 0.5)], bases=(relay,), frozen=True)
    assert costly(**ParallelGame(costly(cost=0)).arguments).cost == 0


def test_rules_that_break_the_contract_are_told_where(relay):
    class Wide(relay):
        def observe(self, state, agent):
            return np.zeros(7, np.float32)

    with pytest.raises(TypeError, match="object is not a game: it has no agents"):
        ParallelGame(object())
    with pytest.raises(TypeError, match=r"call Relay\(\) first"):
        ParallelGame(relay)
    with pytest.raises(ValueError, match=r"first shape \(7,\), but observation_sizes says 3"):
        ParallelGame(Wide())


def test_rules_that_would_go_wrong_in_training_are_refused_when_registered(relay):
    class Negating(relay):
        def step(self, state, actions):
            after, _, over = super().step(state, actions)
            return after, ~(actions[2] == state[1]), over

    class Endless(relay):
        max_steps = 2

    class Paired(relay):
        def start(self, number):
            return 0, np.stack([number, number], axis=-1), -1, -1

    for rules, message in [
        (Negating, "differently on Python numbers and on arrays"),
        (Endless, "not over after max_steps=2"),
        (Paired, "a state is a tuple of one number a game"),
    ]:
        with pytest.raises(ValueError, match=message):
            register_game("mine/Broken-v0", rules)
    assert "mine/Broken-v0" not in GAMES
