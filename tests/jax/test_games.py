"""The JaxMARL envs, held to the PettingZoo envs and to exact values."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper

from metarl_agents.jax import JaxTeam
from metarl_envs import arrays, register_game
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.jax import make_game

pytestmark = [pytest.mark.libraries, pytest.mark.filterwarnings("ignore:Overriding environment")]

RIDDLE, KEY = "metarl/SwitchRiddle-v0", jax.random.key(0)
IMPERFECT = {"noise": 0.4, "cost": 0.1}
PRIZES = np.array([1.0, 2.5, 4.0])


@dataclass(frozen=True)
class Doors:
    """A user's game, whose purse starts as a plain 0 and becomes a float."""

    indexes_numpy: bool = False

    agents = ("opener_0",)
    max_steps, observation_sizes, action_counts = 2, (4,), (3,)

    def draw(self, rng, shape):
        return (rng.choice(3, shape, p=[0.5, 0.3, 0.2]),)

    def start(self, door):
        return 0, door, 0

    def step(self, state, actions):
        step, door, purse = state
        prize = PRIZES[door] if self.indexes_numpy else arrays.take(PRIZES, door)
        purse = purse + arrays.where(actions[0] == door, prize, 0)
        return (step + 1, door, purse), purse, step == 1

    def observe(self, state, agent):
        return arrays.concatenate([arrays.one_hot(state[1], 3), arrays.stack([state[2]])])


BUILT_IN = [name for name in GAMES if name.startswith("metarl/")]


@pytest.fixture(autouse=True)
def doors(registries_restored):
    register_game("test/Doors-v0", Doors)


def play_both(env, step_env, draws, seed):
    ours, rng = env.numpy_env, np.random.default_rng(seed)
    keys = iter(jax.random.split(jax.random.key(seed), env.max_steps + 1))
    seen, state = env.reset(draws.use(next(keys)))
    (expected, infos), told = ours.reset(), env.get_slots(state)
    while True:
        np.testing.assert_allclose(env.get_world_state(state), ours.state(), atol=1e-6)
        for index, agent in enumerate(env.agents):
            np.testing.assert_allclose(seen[agent], expected[agent], atol=1e-6)
            assert all(values[index] == infos[agent][name] for name, values in told.items())
        if not ours.agents:
            return
        actions = {agent: rng.integers(env.action_space(agent).n) for agent in env.agents}
        if env.name == "switch_riddle_v0" and rng.random() > 1 / env.max_steps:
            actions = {agent: action // 2 * 2 for agent, action in actions.items()}  # none tells
        stepped = step_env(draws.use(next(keys)), state, actions)
        seen, state, rewards, dones, told = jax.device_get(stepped)
        expected, paid, terminated, _, infos = ours.step(actions)
        assert rewards == pytest.approx(paid, abs=1e-5)
        assert dones == {**terminated, "__all__": not ours.agents}
        assert told.keys() == infos[env.agents[0]].keys()


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        *((name, {}) for name in BUILT_IN),
        (RIDDLE, {"num_agents": 4, "message_bits": 2, "self_knowledge": True, **IMPERFECT}),
        (RIDDLE, {"num_agents": 8, "message_bits": 8}),
        ("metarl/Lewis-v0", {"length": 3, "num_messages": 3, **IMPERFECT}),
        ("metarl/MultiStepDigits-v0", {"split": "test", **IMPERFECT}),
        ("test/Doors-v0", {}),
    ],
)
def test_the_same_draws_give_the_same_game(env_id, arguments, same_draws):
    env = make_game(env_id, **arguments)
    step_env = jax.jit(env.step_env)

    @settings(max_examples=6)
    @given(st.integers(0, 2**30))
    def check(seed):
        play_both(env, step_env, same_draws, seed)

    check()


def mean_return(env, policy, games=20_000):
    """And four standard errors. `policy` has the step as its memory."""

    def game(key):
        def step(carry, key):
            seen, state, total = carry
            actions = {a: policy(None, state.step, seen[a], i)[0] for i, a in enumerate(env.agents)}
            seen, after, rewards, *_ = env.step_env(key, state, actions)
            after = after.replace(done=after.done | state.done)
            return (seen, after, total + ~state.done * sum(rewards.values())), None

        keys = jax.random.split(key, env.max_steps + 1)
        return jax.lax.scan(step, (*env.reset(keys[0]), 0.0), keys[1:])[0][2] / env.num_agents

    returns = jax.jit(jax.vmap(game))(jax.random.split(KEY, games))
    return returns.mean(), 4 * returns.std() / games**0.5 + 1e-5


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (RIDDLE, {}),
        (RIDDLE, IMPERFECT),
        ("metarl/Lewis-v0", IMPERFECT),
        ("metarl/Attributes-v0", {}),
        ("metarl/TinyHanabi-v0", {}),
    ],
)
def test_a_teams_mean_return_matches_its_exact_value(env_id, arguments):
    env = make_game(env_id, **arguments)

    def policy(params, step, seen, agent):
        if env_id == RIDDLE:
            return 2 * (agent == 0) + (step >= 4) * (seen[2] == 0), step + 1
        return seen[:8].argmax() % env.action_space(env.agents[agent]).n, step + 1

    mean, error = mean_return(env, policy)
    assert abs(mean - float(env.numpy_env.exact_value(JaxTeam(policy, None, 0)))) < error


def test_silent_teams_earn_their_exact_values():
    levers, digits = make_game("metarl/Levers-v0"), make_game("metarl/MultiStepDigits-v0")
    mean, error = mean_return(levers, lambda _, step, seen, agent: (seen.argmax() % 5, step), 4000)
    unpulled = math.comb(400, 5) / math.comb(500, 5)
    assert abs(mean - (5 * (1 - unpulled) - 1) / 4) < error
    commonest = np.bincount(digits.rules.digits.labels).argmax()
    mean, error = mean_return(digits, lambda _, step, seen, agent: (commonest, step))
    assert abs(mean - float(digits.numpy_env.silent_value)) < error


def tells_last(days):
    return lambda params, step, seen, agent: (1 * (step == days - 1), step + 1)


def test_32_prisoners_fit_and_more_need_64_bits():
    env = make_game(RIDDLE, num_agents=32)
    mean, error = mean_return(env, tells_last(env.max_steps), 4000)
    assert abs(mean - (2 * float(env.numpy_env.optimal_value) - 1)) < error
    with pytest.raises(ValueError, match=r"needs 64-bit integers.*jax_enable_x64"):
        make_game(RIDDLE, num_agents=33)
    with jax.enable_x64():
        env = make_game(RIDDLE, num_agents=64, max_cycles=400)
        mean, error = mean_return(env, tells_last(400), 1000)
        assert abs(mean - (2 * float(env.numpy_env.optimal_value) - 1)) < error


def test_jaxmarls_wrappers_take_the_riddle():
    env = CTRolloutManager(LogWrapper(make_game(RIDDLE, max_cycles=1)), batch_size=4)
    _, state = env.batch_reset(KEY)
    tell = dict.fromkeys(env.agents, jnp.ones((4, 1), int))  # as its baselines shape actions
    seen, state, _, dones, infos = env.batch_step(KEY, state, tell)
    assert dones["__all__"].all() and (infos["returned_episode_returns"] == -1).all()
    assert seen["__all__"].shape == (4, 9) and not state.env_state.done.any()
    assert env.get_valid_actions(state)["prisoner_0"].shape == (4, 4)


def test_rules_that_cannot_be_traced_are_named_with_their_line():
    with pytest.raises(TypeError, match=r"test_games.py, line \d+, in step: `prize = PRIZES\["):
        make_game("test/Doors-v0", indexes_numpy=True)


def test_bad_actions_are_named():
    env = make_game(RIDDLE)
    _, state = env.reset(KEY)
    assert np.isnan(env.step(KEY, state, dict.fromkeys(env.agents, 4))[2]["prisoner_0"])
    with pytest.raises(ValueError, match="give an action for each of"):
        env.step(KEY, state, {"agent_0": 0})
    with pytest.raises(ValueError, match="the action of prisoner_0 must be integers"):
        env.step(KEY, state, dict.fromkeys(env.agents, 0.5))
