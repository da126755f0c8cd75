"""The table of baselines, played through `evaluate`."""

import json
import subprocess
import sys
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.runner.tuning import tune
from metarl_agents.baselines import BASELINES, SETTINGS, baseline, tuned_settings
from metarl_agents.baselines.kinds import kinds_of_distribution
from metarl_agents.benchmark import SUITES, TrialSuite, built_in_agents, compare, evaluate
from metarl_agents.report.published import PUBLISHED
from metarl_envs import DISTRIBUTIONS, TabularDynamics, register_distribution
from metarl_envs.families.distributions import BernoulliBandit, GaussianBandit, TabularMDP


@dataclass(frozen=True)
class Lottery:
    """Rare 0-or-1 prizes, and moves that are certain but differ between tasks."""

    def dynamics(self):
        return TabularDynamics(4, 3, horizon=5, bernoulli=True)

    def sample(self, rng, count):
        return {
            "transitions": np.eye(4)[rng.integers(4, size=(count, 4, 3))],
            "rewards_mean": rng.random((count, 4, 3)) ** 3,
        }


@dataclass(frozen=True)
class Rescaled(TabularMDP):
    """TabularMDP with rewards in units of 1024."""

    reward_std: float = 1024.0

    def sample(self, rng, count):
        tasks = super().sample(rng, count)
        return {"transitions": tasks.transitions, "rewards_mean": 1024 * tasks.rewards_mean}


@pytest.fixture
def suite_of():
    env_id = "test-baselines/Own-v0"

    def register(distribution, **sizes):
        register_distribution(env_id, distribution)
        return TrialSuite(distribution.__name__, env_id, **sizes)

    yield register
    del DISTRIBUTIONS[env_id], gym.registry[env_id]


def own(name, episodes=10, **env_args):
    env_id = f"metarl/{name}-v0"
    return TrialSuite(f"own {name}", env_id, episodes=episodes, num_tasks=200, env_args=env_args)


def assert_all_learn(suite, num_tasks):
    results = {name: evaluate(name, suite, num_tasks=num_tasks) for name in built_in_agents(suite)}
    random, oracle = results.pop("random"), results.pop("oracle")
    for result, target in ((random, 0), (oracle, 1)):
        low, high = result.score_ci95
        assert abs(result.score - target) <= high - low + 1e-9
    assert len(results) == 7
    for name, result in results.items():
        assert compare(result, random).ci95[0] > 0, name
        assert result.mean < oracle.mean, name
    return results


@pytest.mark.parametrize(
    "suite",
    ["mdp-10-v0", "garnet-25-v0", "grid-10-v0", own("TabularMDP", time_feature=True, horizon=7)],
)
def test_every_baseline_learns_and_bayes_index_learns_best(suite):
    results = assert_all_learn(suite, 200)
    best = results.pop("bayes-index")
    for name, result in results.items():
        assert compare(best, result).ci95[1] > 0, name


@pytest.mark.parametrize("suite", ["bandit-k10-n100-v0", own("GaussianBandit", episodes=50)])
def test_every_baseline_learns_on_bandits(suite):
    assert_all_learn(suite, 200)


def test_every_baseline_learns_on_a_users_distribution(suite_of):
    assert_all_learn(suite_of(Lottery, episodes=10, num_tasks=200), 200)


@pytest.mark.parametrize("name", ["beb", "ucrl2", "bayes-index", "psrl"])
def test_default_settings_do_not_depend_on_the_unit_of_reward(name, suite_of):
    plain = evaluate(name, own("TabularMDP"))
    rescaled = evaluate(name, suite_of(Rescaled, episodes=10, num_tasks=200))
    np.testing.assert_allclose(rescaled.totals / 1024, plain.totals, rtol=1e-6)


@pytest.mark.parametrize(
    "suite",
    [
        own("TabularMDP", num_states=1, num_actions=1, horizon=1),
        own("TabularMDP", num_states=2, reward_std=0.0, concentration=1e-3),
        own("BernoulliBandit", episodes=1, num_arms=1),
        own("GridWorld", size=1),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_baseline_plays_the_smallest_suites(suite):
    for name in built_in_agents(suite):
        assert np.isfinite(evaluate(name, suite, num_tasks=3).returns).all()


def test_the_navigation_oracle_is_optimal_and_random_scores_nothing():
    suite = own("Navigation2D", episodes=2, horizon=20)
    assert evaluate("oracle", suite).score == pytest.approx(1, abs=1e-5)
    assert evaluate("random", suite).score == pytest.approx(0, abs=0.05)


def test_bayes_index_beats_every_published_figure_on_ten_episodes():
    best = max(figure.mean for figure in PUBLISHED["mdp-10-v0"])
    assert evaluate("bayes-index", "mdp-10-v0").ci95[0] > best


def test_psrl_matches_the_paper_only_with_its_reward_prior_centred_on_zero():
    assert evaluate(baseline("psrl", prior_mean=0.0), "mdp-10-v0").mean == pytest.approx(
        138.1, abs=1.8
    )
    assert evaluate("psrl", "mdp-10-v0").ci95[1] < 138.1 - 1.8


def test_a_suite_gets_its_tuned_settings_unless_the_caller_gives_others():
    suite = "bandit-k5-n10-v0"
    tuned = tuned_settings(suite, "ucb1")
    default, same, other = (
        evaluate(baseline("ucb1", **settings), suite, num_tasks=50).totals
        for settings in ({}, tuned, {"scale": 0.2})
    )
    assert tuned["scale"] != 0.2
    assert np.array_equal(default, same)
    assert not np.array_equal(default, other)


def test_every_whole_trial_suite_with_settings_to_tune_is_tuned():
    trials = {name for name, suite in SUITES.items() if isinstance(suite, TrialSuite)}
    trials = {name for name in trials if "bayes-index" in built_in_agents(name)}
    assert all(tuned_settings(name, "bayes-index") for name in trials)


def test_only_single_pulls_with_0_or_1_rewards_count_as_a_bandit():
    kinds = [
        kinds_of_distribution(each())[0] for each in (BernoulliBandit, GaussianBandit, Lottery)
    ]
    assert kinds == ["bandit", "mdp", "mdp"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("thomson", {}, "did you mean 'thompson'"),
        ("beb", {"scael": 1}, "did you mean 'scale'"),
        ("random", {"scale": 1}, "random has no settings"),
        ("ucb1", {}, "ucb1 does not play mdp suites; these do: random, oracle, greedy"),
        ("beb", {"scale": -1}, "scale must be .* got -1"),
        ("epsilon-greedy", {"epsilon": 2}, "epsilon must be .* got 2"),
        ("opsrl", {"samples": 0}, "samples must be .* got 0"),
        ("psrl", {"prior_mean": float("nan")}, "prior_mean must be .* got nan"),
        ("oracle", {}, "oracle needs the tasks"),
    ],
)
def test_mistakes_are_named(name, settings, message, make_spec, rng):
    with pytest.raises(ValueError, match=message):
        baseline(name, **settings)(make_spec(TabularMDP(), 10, 2), rng)


def test_only_the_oracle_takes_the_tasks(make_spec, rng):
    assert [name for name, row in BASELINES.items() if row.needs_tasks] == ["oracle"]
    with pytest.raises(ValueError, match="greedy must not be given the tasks"):
        baseline("greedy")(make_spec(TabularMDP(), 10, 2), rng, TabularMDP().sample(rng, 2))


def python(*arguments):
    command = [sys.executable, "-X", "utf8", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_baselines_run_without_torch():
    program = """
import sys
from metarl_agents.baselines.kinds import kinds_of_distribution
from metarl_agents.benchmark import built_in_agents, evaluate
for suite in ("grid-10-v0", "bandit-k5-n10-v0", "switch-3-v0"):
    for name in built_in_agents(suite):
        evaluate(name, suite, num_tasks=2)
print("torch" in sys.modules)
"""
    assert python("-c", program).strip() == "False"


def test_tuning_reproduces_the_shipped_settings(tmp_path):
    tune(("bandit-k5-n10-v0",), out := tmp_path / "settings.json")
    assert json.loads(out.read_text())["suites"] == json.loads(SETTINGS.read_text())["suites"]


@pytest.mark.parametrize(("name", "setting"), [("beb", "scale"), ("psrl", "prior_mean")])
def test_a_setting_that_would_overflow_float32_is_refused(name, setting, make_spec, rng):
    with pytest.raises(ValueError, match=setting):
        baseline(name, **{setting: 1e200})(make_spec(TabularMDP(), 10, 2), rng)
