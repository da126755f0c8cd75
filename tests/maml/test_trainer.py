import random
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import torch

from metarl_agents.maml import trainer as module
from metarl_agents.maml.config import MAMLConfig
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
        {"env": "TabularMDP", "preset": "reference", "inner_steps": 2, "estimator": "lvc"},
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
def test_resuming_is_bit_identical_and_summary_and_adapt_change_nothing(make_trainer, settings):
    straight, resumed = (
        make_trainer(trained=2, **settings, **SMALL),
        make_trainer(**settings, **SMALL),
    )
    resumed.load_state_dict(straight.state_dict())
    resumed.summary()
    resumed.adapt(resumed.envs.source.env)
    assert [straight.step(), straight.step()] == [resumed.step(), resumed.step()]
    assert same_state(straight.state_dict(), resumed.state_dict())


def test_numpy_s_32_bit_integers_on_windows_change_nothing(make_trainer, monkeypatch):
    def rows():
        envs = "TabularMDP", corridor(), gym.make(MDP, num_states=40)
        return [make_trainer(env, fisher_steps=20, **SMALL).step() for env in envs]

    def narrow(*arguments, arange=np.arange, **keywords):
        values = arange(*arguments, **keywords)
        return values.astype(np.int32) if values.dtype == np.int64 and not keywords else values

    expected = rows()
    monkeypatch.setattr(np, "arange", narrow)
    assert rows() == expected


def test_seeds_differ_and_no_global_generator_is_touched(make_trainer):
    def global_states():
        legacy = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()

    before = global_states()
    assert make_trainer(seed=0, **SMALL).step() != make_trainer(seed=1, **SMALL).step()
    assert global_states() == before


def test_first_order_changes_the_outer_update_but_not_the_episodes(make_trainer):
    second, first = (make_trainer(first_order=flag, **SMALL) for flag in (False, True))
    assert second.step()["return_after_adaptation"] == first.step()["return_after_adaptation"]
    assert (second.policy.layer1.weight - first.policy.layer1.weight).abs().max() > 1e-4


def test_metrics_say_which_return_is_before_adaptation_and_which_after(make_trainer):
    row = make_trainer(inner_steps=2, inner_step_size=10.0, step_decay=1.0).step()
    assert row["return_before_adaptation"] == pytest.approx(10, abs=0.7)
    assert (
        row["return_before_adaptation"]
        < row["return_after_step_1"]
        < row["return_after_adaptation"]
    )


@pytest.mark.parametrize(("every_step", "scored"), [(False, [1]), (True, [0, 1])])
def test_inner_and_outer_steps_each_get_their_own_settings(
    make_trainer, monkeypatch, every_step, scored
):
    spies = {name: Mock(wraps=getattr(module, name)) for name in ("make_batch", "trpo_step")}
    for name, spy in spies.items():
        monkeypatch.setattr(module, name, spy)
    settings = {"discount": 0.2, "outer_discount": 0.7, "gae_lambda": 0.4, "uniform_bonus": 0.0}
    make_trainer(inner_steps=2, score_every_step=every_step, **settings, **SMALL).step()
    for call in spies["make_batch"].call_args_list:
        _, episodes, inner, outer, by_visits = call.args
        np.testing.assert_array_equal(inner, estimate_advantages(episodes, 0.2, 0.4))
        np.testing.assert_array_equal(outer, estimate_advantages(episodes, 0.7, 0.4))
        assert by_visits
    (block,) = spies["trpo_step"].call_args.args[1]
    assert [bool(term.weights.any()) for term in block()] == [True] * len(scored) + [False]


def test_an_entropy_penalty_lessens_the_noise_in_the_first_step_alone(make_trainer):
    def log_stds(penalty):
        env = gym.make("metarl_envs:metarl/Navigation2D-v0", horizon=5)
        trainer = make_trainer(env, inner_step_size=0.5, step_decay=1.0, entropy_penalty=penalty)
        return [trainer.adapt(env, n)._batch.policies.own["sigma"] for n in (1, 2)]

    (plain, _), (first, second) = log_stds(0.0), log_stds(4.0)
    torch.testing.assert_close(first, plain - 0.5 * 4)
    assert (second - first).abs().max() < 0.5


def test_the_trust_region_shrinks_on_schedule(make_trainer):
    trainer = make_trainer(max_kl=0.01, kl_decay=0.01, decay_iterations=2, iterations=4, **SMALL)
    for limit in (1e-2, 1e-3, 1e-4, 1e-4):
        assert not trainer.finished
        assert limit / 5 < trainer.step()["kl"] <= limit
    assert trainer.finished


def test_fixed_exploration_stays_uniform_while_the_hidden_layer_learns(make_trainer):
    trainer = make_trainer("GridWorld", trained=3)
    np.testing.assert_allclose(trainer.policy(torch.eye(25)).probs.detach(), 0.2, rtol=1e-6)
    assert not torch.equal(
        trainer.policy.layer1.weight, make_trainer("GridWorld").policy.layer1.weight
    )


class Forwarding(gym.Wrapper):
    def sample_tasks(self, *args, **kwargs):
        return self.unwrapped.sample_tasks(*args, **kwargs)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper, Forwarding])
def test_training_draws_only_training_tasks_and_the_summary_only_validation_tasks(
    make_trainer, monkeypatch, wrap
):
    splits, sample_tasks = [], TaskAPI.sample_tasks

    def recorded(self, count, seed=None, split="train"):
        if count == 2:  # not the one task that a new env starts with
            splits.append(split)
        return sample_tasks(self, count, seed, split)

    monkeypatch.setattr(TaskAPI, "sample_tasks", recorded)
    make_trainer(wrap(gym.make(MDP)), trained=2, tasks=2, episodes=2).summary()
    assert splits[:2] == ["train", "train"]
    assert set(splits[2:]) == {"validation"}


def test_summary_sets_returns_beside_the_exact_optimum(make_trainer):
    summary = make_trainer().summary()
    assert summary["optimal_return"] == pytest.approx(21.83, abs=0.3)
    assert summary["return_before_adaptation"] == pytest.approx(10, abs=0.3)
    assert 13 < summary["return_after_adaptation"] < 19


def test_wrappers_take_effect_and_the_users_env_is_left_alone(make_trainer):
    env = gym.wrappers.TransformReward(gym.make(MDP), lambda reward: 7.0)
    task, metadata = env.unwrapped.get_task(), dict(env.metadata)
    trainer = make_trainer(env, **SMALL)
    assert trainer.step()["return_after_adaptation"] == 70
    assert "optimal_return" not in trainer.summary()
    np.testing.assert_array_equal(env.unwrapped.get_task().rewards_mean, task.rewards_mean)
    assert env.metadata == metadata


def test_a_time_limit_on_our_env_is_honoured(make_trainer):
    row = make_trainer(gym.make(MDP, max_episode_steps=2), tasks=10, episodes=10).step()
    assert row["return_before_adaptation"] == pytest.approx(2, abs=0.8)


def test_a_third_party_env_with_ragged_episodes_is_learned(make_trainer):
    summary = make_trainer(corridor(), trained=10, tasks=6, episodes=10).summary()
    assert summary["return_before_adaptation"] < 0.6
    assert summary["return_after_adaptation"] > 0.9


def test_an_env_without_the_task_methods_is_told_which_it_lacks(make_trainer):
    env = gym.make("CartPole-v1")
    with pytest.raises(TypeError, match="has no sample_tasks and no set_task"):
        make_trainer(env)
    env.sample_tasks = list
    with pytest.raises(TypeError, match=r"has no set_task$"):
        make_trainer(env)


def test_envs_that_cannot_be_served_say_why(make_trainer):
    with pytest.raises(TypeError, match="one Gymnasium env"):
        make_trainer(gym.make_vec(MDP, 2))
    with pytest.raises(ValueError, match="resample_task=False"):
        make_trainer(gym.make(MDP, trial_episodes=2))
    env = Corridor()
    env.action_space = gym.spaces.Text(2)
    with pytest.raises(TypeError, match="got Text"):
        make_trainer(env)
    with pytest.raises(ValueError, match="did not end within max_steps=9"):
        make_trainer(max_steps=9).step()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda env: gym.wrappers.TransformReward(env, lambda reward: np.nan),
        lambda env: gym.wrappers.TransformObservation(env, lambda o: o * np.nan, None),
    ],
    ids=["reward", "observation"],
)
def test_nan_stops_training_and_keeps_the_last_good_state(make_trainer, spoil):
    trainer = make_trainer(spoil(gym.make(MDP)), **SMALL)
    before = trainer.state_dict()
    with pytest.raises(FloatingPointError, match="env"):
        trainer.step()
    assert same_state(trainer.state_dict(), before)


def test_200_iterations_with_a_wide_trust_region_stay_finite(make_trainer):
    settings = {"hidden_sizes": (), "cg_iterations": 1, "line_search_steps": 1, "max_kl": 1.0}
    trainer = make_trainer("BernoulliBandit", 200, kl_decay=1.0, tasks=2, episodes=4, **settings)
    assert all(np.isfinite(np.asarray(value)).all() for value in trainer.state_dict().values())


@pytest.mark.parametrize(
    "change",
    [
        {"layer2.bias": torch.zeros(3)},
        {"layer2.bias": torch.full((5,), np.nan)},
        {"extra": 1},
        {"iteration": -1},
    ],
)
def test_a_state_that_does_not_fit_is_refused_whole(make_trainer, change):
    trainer = make_trainer()
    before = trainer.state_dict()
    with pytest.raises(ValueError, match=next(iter(change))):
        trainer.load_state_dict(make_trainer(seed=1).state_dict() | change)
    assert same_state(trainer.state_dict(), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inner_stepsize": 1}, "did you mean 'inner_step_size'"),
        ({"preset": "referense"}, "did you mean 'reference'"),
        ({"nonlinearity": "rellu"}, "did you mean 'relu'"),
        ({"discount": 1.5}, "discount"),
        ({"outer_discount": float("nan")}, "outer_discount"),
        ({"tasks": 0}, "tasks"),
        ({"tasks": 2**15, "episodes": 2**15}, "tasks × episodes"),
        ({"hidden_sizes": 64}, "hidden_sizes"),
        ({"hidden_sizes": (1024,) * 2, "tasks": 1000}, "the limit is"),
        ({"first_order": "false"}, "first_order"),
        ({"first_order": True, "estimator": "lvc"}, "second-order term"),
        ({"fixed_exploration": True, "hidden_sizes": (), "learn_step_sizes": False}, "nothing"),
        ({"inner_parameters": ["layer9.*"]}, "matches none of layer1.weight"),
        ({"inner_parameters": [3]}, "inner_parameters"),
        ({"env": "Navigation2D", "average_visits": True}, "Discrete actions"),
        ({"hidden_gains": (0,)}, "hidden_gains"),
        ({"inner_kl": 0}, "inner_kl"),
        ({"algorithm": "cavia", "inner_parameters": ["*"]}, "only its context"),
        ({"algorithm": "promp", "max_kl": 0.1}, "unknown MAML setting 'max_kl'"),
    ],
)
def test_bad_settings_are_named(make_trainer, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_trainer(**settings)


def test_the_reference_preset_is_plain_maml_at_the_usual_sizes():
    assert MAMLConfig.for_env(gym.make(MDP), "reference") == MAMLConfig(
        iterations=500,
        scale_pictures=True,
        tasks=30,
        episodes=20,
        hidden_sizes=(100, 100),
        nonlinearity="relu",
        inner_steps=1,
        inner_step_size=0.1,
        learn_step_sizes=False,
        average_visits=False,
        discount=0.95,
        gae_lambda=1.0,
        first_order=False,
        max_kl=0.01,
        kl_decay=1.0,
        cg_iterations=10,
        cg_damping=1e-5,
        line_search_steps=15,
        backtrack_ratio=0.8,
    )


def test_episodes_too_large_to_keep_are_refused_before_any_is_played(make_trainer):
    env = gym.make("metarl/TabularMDP-v0", horizon=1000)
    with pytest.raises(ValueError, match="the episodes' observations"):
        make_trainer(env, tasks=1000, episodes=1000)
