import dataclasses
import random

import gymnasium as gym
import numpy as np
import pytest
import torch

from metarl_agents import load
from metarl_agents.legacy.maml import REMOVED
from metarl_agents.maml.config import MAMLConfig, ProMPConfig
from metarl_agents.rl.advantages import estimate_advantages
from metarl_envs.adapters.task_api import TaskAPI

SMALL = {"tasks": 4, "episodes": 5}
MDP = "metarl_envs:metarl/TabularMDP-v0"


def same_state(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


class Corridor(gym.Env):
    """Discrete spaces that do not start at 0, episodes of varying length, its own task format."""

    observation_space = gym.spaces.Discrete(5, start=-2)
    action_space = gym.spaces.Discrete(2, start=3)
    exit = 2

    def sample_tasks(self, count):
        return [{"exit": side} for side in self.np_random.choice([-2, 2], count)]

    def set_task(self, task):
        self.exit = task["exit"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place += {3: -1, 4: 1}[int(action)]
        return self.place, float(self.place == self.exit), abs(self.place) == 2, False, {}


def corridor():
    return gym.wrappers.TimeLimit(Corridor(), 12)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "TabularMDP"},
        {"env": "TabularMDP", "preset": "reference", "inner_steps": 2},
        {"env": gym.make("metarl_envs:metarl/Navigation2D-v0", horizon=10)},
        {"env": gym.Wrapper(gym.make(MDP))},
        {"env": corridor()},
        *({"algorithm": name} for name in ("meta-sgd", "anil", "cavia", "promp")),
    ],
    ids=[
        "tabular",
        "reference",
        "navigation",
        "wrapped",
        "third party",
        "meta-sgd",
        "anil",
        "cavia",
        "promp",
    ],
)
def test_resuming_is_bit_identical_and_summary_and_adapt_change_nothing(
    make_agent, settings, tmp_path
):
    straight = make_agent(trained=2, **settings, **SMALL)
    straight.save(tmp_path)
    resumed = load(tmp_path, straight.source.env)
    resumed.summary()
    resumed.adapt(resumed.envs.source.env)
    assert [straight.learn(1).metrics[-1], straight.learn(1).metrics[-1]] == [
        resumed.learn(1).metrics[-1],
        resumed.learn(1).metrics[-1],
    ]
    assert same_state(straight.state_dict(), resumed.state_dict())


def test_numpy_s_32_bit_integers_on_windows_change_nothing(make_agent, monkeypatch):
    def rows():
        envs = "TabularMDP", corridor(), gym.make(MDP, num_states=40)
        return [make_agent(env, fisher_steps=20, **SMALL).learn(1).metrics[-1] for env in envs]

    def narrow(*arguments, arange=np.arange, **keywords):
        values = arange(*arguments, **keywords)
        return values.astype(np.int32) if values.dtype == np.int64 and not keywords else values

    expected = rows()
    monkeypatch.setattr(np, "arange", narrow)
    assert rows() == expected


def test_seeds_differ_and_no_global_generator_is_touched(make_agent):
    def global_states():
        legacy = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()

    before = global_states()
    assert (
        make_agent(seed=0, **SMALL).learn(1).metrics[-1]
        != make_agent(seed=1, **SMALL).learn(1).metrics[-1]
    )
    assert global_states() == before


def test_first_order_changes_the_outer_update_but_not_the_episodes(make_agent):
    second, first = (make_agent(first_order=flag, **SMALL) for flag in (False, True))
    assert (
        second.learn(1).metrics[-1]["return_after_adaptation"]
        == first.learn(1).metrics[-1]["return_after_adaptation"]
    )
    assert (second.policy.layer1.weight - first.policy.layer1.weight).abs().max() > 1e-4


def test_metrics_say_which_return_is_before_adaptation_and_which_after(make_agent):
    row = make_agent(inner_steps=2, inner_step_size=10.0, step_decay=1.0).learn(1).metrics[-1]
    assert row["return_before_adaptation"] == pytest.approx(10, abs=0.7)
    assert (
        row["return_before_adaptation"]
        < row["return_after_step_1"]
        < row["return_after_adaptation"]
    )


def test_the_inner_step_blends_in_the_next_reward_and_the_outer_step_does_not(make_agent):
    settings = {"discount": 0.7, "gae_lambda": 0.4, "average_visits": False}
    agent, rng = make_agent(immediate_share=0.25, **settings), np.random.default_rng(0)
    policies = agent.initial_policies(2)
    episodes = agent.play(agent.envs.sample_tasks(2, rng), policies, rng)
    whole, immediate = (estimate_advantages(episodes, g, 0.4).reshape(2, 200) for g in (0.7, 0.0))
    batch = agent.weigh(policies, episodes)
    np.testing.assert_allclose(200 * batch.outer_weights, whole, atol=1e-5)
    np.testing.assert_allclose(200 * batch.inner_weights, 0.75 * whole + immediate / 4, atol=1e-5)


class Delayed(gym.Env):
    """The task names the door that pays, a step later. The other one pays a little at once."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def sample_tasks(self, count):
        return self.np_random.integers(2, size=count)

    def set_task(self, task):
        self.door = task

    def reset(self, *, seed=None, options=None):
        self.taken = None
        return 2, {}

    def step(self, action):
        if self.taken is None:
            self.taken = int(action)
            return self.taken, 0.2 * (self.taken != self.door), False, False, {}
        return self.taken, float(self.taken == self.door), True, False, {}


def test_the_share_of_the_next_reward_falls_where_it_misleads_and_rises_where_it_tells(make_agent):
    late = make_agent(Delayed(), 12, tasks=6, episodes=10, immediate_share=0.6, inner_kl=0.05)
    returns = [row["return_after_adaptation"] for row in late.metrics]
    assert returns[0] < 0.6 < 0.85 < returns[-1]  # Uniform play earns 0.6.
    assert late.meta.immediate_share < 0.5 < make_agent(trained=12).meta.immediate_share


def test_an_entropy_penalty_lessens_the_noise_in_the_first_step_alone(make_agent):
    def log_stds(penalty):
        env = gym.make("metarl_envs:metarl/Navigation2D-v0", horizon=5)
        agent = make_agent(env, inner_step_size=0.5, step_decay=1.0, entropy_penalty=penalty)
        return [agent.adapt(env, n)._batch.actor.policies.adapted["sigma"] for n in (1, 2)]

    (plain, _), (first, second) = log_stds(0.0), log_stds(4.0)
    torch.testing.assert_close(first, plain - 0.5 * 4)
    assert (second - first).abs().max() < 0.5


@pytest.mark.parametrize("length", [{"iterations": 2}, {"env_steps": 800}, {"decay_iterations": 2}])
def test_the_trust_region_shrinks_on_schedule(make_agent, length):
    agent = make_agent(max_kl=0.01, kl_decay=0.01, **length, **SMALL)
    for limit in (1e-2, 1e-3, 1e-4, 1e-4):
        assert limit / 5 < agent.learn(1).metrics[-1]["kl"] <= limit


class Forwarding(gym.Wrapper):
    def sample_tasks(self, *args, **kwargs):
        return self.unwrapped.sample_tasks(*args, **kwargs)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper, Forwarding])
def test_training_draws_only_training_tasks_and_the_summary_only_validation_tasks(
    make_agent, monkeypatch, wrap
):
    splits, sample_tasks = [], TaskAPI.sample_tasks

    def recorded(self, count, seed=None, split="train"):
        if count == 2:  # not the one task that a new env starts with
            splits.append(split)
        return sample_tasks(self, count, seed, split)

    monkeypatch.setattr(TaskAPI, "sample_tasks", recorded)
    make_agent(wrap(gym.make(MDP)), trained=2, tasks=2, episodes=2).summary()
    assert splits[:2] == ["train", "train"]
    assert set(splits[2:]) == {"validation"}


def test_summary_sets_returns_beside_the_exact_optimum(make_agent):
    summary = make_agent().summary()
    assert summary["optimal_return"] == pytest.approx(21.83, abs=0.3)
    assert summary["return_before_adaptation"] == pytest.approx(10, abs=0.3)
    assert 13 < summary["return_after_adaptation"] < 19


def test_wrappers_take_effect_and_the_users_env_is_left_alone(make_agent):
    env = gym.wrappers.TransformReward(gym.make(MDP), lambda reward: 7.0)
    task, metadata = env.unwrapped.get_task(), dict(env.metadata)
    agent = make_agent(env, **SMALL)
    assert agent.learn(1).metrics[-1]["return_after_adaptation"] == 70
    assert "optimal_return" not in agent.summary()
    np.testing.assert_array_equal(env.unwrapped.get_task().rewards_mean, task.rewards_mean)
    assert env.metadata == metadata


def test_a_time_limit_on_our_env_is_honoured(make_agent):
    row = make_agent(gym.make(MDP, max_episode_steps=2), tasks=10, episodes=10).learn(1).metrics[-1]
    assert row["return_before_adaptation"] == pytest.approx(2, abs=0.8)


def test_a_third_party_env_with_ragged_episodes_is_learned(make_agent):
    summary = make_agent(corridor(), trained=10, tasks=6, episodes=10).summary()
    assert summary["return_before_adaptation"] < 0.6
    assert summary["return_after_adaptation"] > 0.9


def test_an_env_without_the_task_methods_is_told_which_it_lacks(make_agent):
    env = gym.make("CartPole-v1")
    with pytest.raises(TypeError, match="has no sample_tasks and no set_task"):
        make_agent(env)
    env.sample_tasks = list
    with pytest.raises(TypeError, match=r"has no set_task$"):
        make_agent(env)


def test_envs_that_cannot_be_served_say_why(make_agent):
    with pytest.raises(TypeError, match="one Gymnasium env"):
        make_agent(gym.make_vec(MDP, 2))
    with pytest.raises(ValueError, match="resample_task=False"):
        make_agent(gym.make(MDP, trial_episodes=2))
    env = Corridor()
    env.action_space = gym.spaces.Text(2)
    with pytest.raises(TypeError, match="got Text"):
        make_agent(env)
    with pytest.raises(ValueError, match="did not end within max_steps=9"):
        make_agent(max_steps=9).learn(1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda env: gym.wrappers.TransformReward(env, lambda reward: np.nan),
        lambda env: gym.wrappers.TransformObservation(env, lambda o: o * np.nan, None),
    ],
    ids=["reward", "observation"],
)
def test_nan_stops_training_and_keeps_the_last_good_state(make_agent, spoil):
    agent = make_agent(spoil(gym.make(MDP)), **SMALL)
    before = agent.state_dict()
    with pytest.raises(FloatingPointError, match="env"):
        agent.learn(1)
    assert same_state(agent.state_dict(), before)


def test_200_iterations_with_a_wide_trust_region_stay_finite(make_agent):
    settings = {"hidden_sizes": (), "cg_iterations": 1, "max_kl": 1.0}
    agent = make_agent("BernoulliBandit", 200, kl_decay=1.0, tasks=2, episodes=4, **settings)
    assert all(np.isfinite(np.asarray(value)).all() for value in agent.state_dict().values())


@pytest.mark.parametrize("algorithm", ["maml", "promp"])
@pytest.mark.parametrize(
    "change",
    [
        {"layer2.bias": torch.zeros(3)},
        {"layer2.bias": torch.full((5,), np.nan)},
        {"extra": 1},
        {"adam.mean.layer2.bias": torch.zeros(3)},
    ],
)
def test_a_state_that_does_not_fit_is_refused_whole(make_agent, algorithm, change):
    agent, other = (make_agent(trained=1, algorithm=algorithm, seed=n, **SMALL) for n in (0, 1))
    before = agent.state_dict()
    with pytest.raises(ValueError, match=r"layer2\.bias|extra"):
        agent.load_state_dict(other.state_dict() | change)
    assert same_state(agent.state_dict(), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inner_stepsize": 1}, "did you mean 'inner_step_size'"),
        ({"preset": "referense"}, "did you mean 'reference'"),
        ({"nonlinearity": "rellu"}, "did you mean 'relu'"),
        ({"discount": 1.5}, "discount"),
        ({"immediate_share": float("nan")}, "immediate_share"),
        ({"tasks": 0}, "tasks"),
        ({"tasks": 2**15, "episodes": 2**15}, "tasks × episodes"),
        ({"hidden_sizes": 64}, "hidden_sizes"),
        ({"hidden_sizes": (1024,) * 2, "tasks": 1000}, "the limit is"),
        ({"first_order": "false"}, "first_order"),
        ({"inner_parameters": ["layer9.*"]}, "matches none of layer1.weight"),
        ({"inner_parameters": [3]}, "inner_parameters"),
        ({"env": "Navigation2D", "average_visits": True}, "Discrete actions"),
        *(({name: 1}, f"no longer has the setting {name}") for name in REMOVED),
        ({"inner_kl": 0}, "inner_kl"),
        ({"algorithm": "cavia", "inner_parameters": ["*"]}, "unknown setting 'inner_parameters'"),
        ({"algorithm": "promp", "max_kl": 0.1}, "unknown setting 'max_kl'"),
    ],
)
def test_bad_settings_are_named(make_agent, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_agent(**settings)


def test_the_reference_preset_is_plain_maml_at_the_usual_sizes():
    assert MAMLConfig.for_env(gym.make(MDP), "reference") == MAMLConfig(
        iterations=500,
        tasks=30,
        episodes=20,
        hidden_sizes=(100, 100),
        nonlinearity="relu",
        inner_steps=1,
        inner_step_size=0.1,
        average_visits=False,
        discount=0.95,
        gae_lambda=1.0,
        first_order=False,
        max_kl=0.01,
        kl_decay=1.0,
        cg_iterations=10,
    )
    promp = ProMPConfig.for_env(gym.make(MDP), "reference")
    assert (promp.learning_rate, promp.learning_rate_decay) == (0.001, 1.0)


def test_the_defaults_depend_on_the_kind_of_actions_alone(make_agent, algorithm):
    def config(env):
        return make_agent(env, algorithm=algorithm).config

    assert (
        config("TabularMDP")
        == config("GridWorld")
        == config("GaussianBandit")
        == config(corridor())
    )
    assert config("Navigation2D") == config("SemiCircle")
    assert len(dataclasses.fields(config("TabularMDP"))) <= 30


def test_episodes_too_large_to_keep_are_refused_before_any_is_played(make_agent):
    env = gym.make("metarl/TabularMDP-v0", horizon=1000)
    with pytest.raises(ValueError, match="the episodes' observations"):
        make_agent(env, tasks=1000, episodes=1000)
