import dataclasses
import pickle

import numpy as np
import pytest

from metarl_agents.benchmark import SUITES, AdaptationSuite, RiddleSuite, TrialSuite, evaluate
from metarl_agents.benchmark.checksums import CHECKSUMS
from metarl_agents.report.published import PUBLISHED
from metarl_envs import SwitchRules, exact

MDP = "metarl/TabularMDP-v0"
SIMULATED = ("half-cheetah", "ant")
TASK_SUITES = [name for name, suite in SUITES.items() if hasattr(suite, "tasks")]


def test_the_promised_suites_exist():
    promised = {f"mdp-{n}-v0" for n in (10, 25, 50, 75, 100)}
    promised |= {f"bandit-k{k}-n{n}-v0" for k in (5, 10, 50) for n in (10, 100, 500)}
    promised |= {"navigation-adapt-v0", "switch-3-v0", "switch-4-v0"}
    assert promised <= PUBLISHED.keys() <= SUITES.keys()
    assert promised | {"mdp-adapt-v0", "garnet-25-v0", "grid-10-v0"} <= SUITES.keys()
    assert {*CHECKSUMS} == {name for name, suite in SUITES.items() if suite.kind != "riddle"}


@pytest.mark.parametrize("name", TASK_SUITES)
def test_tasks_match_their_pinned_checksums(name):
    suite = SUITES[name]
    if name.startswith(SIMULATED):
        pytest.importorskip("mujoco")
    for split, pinned in CHECKSUMS[name].items():
        tasks = suite.make_env().sample_tasks(suite.num_tasks, seed=0, split=split)
        assert tasks.checksum()[:16] == pinned
    assert CHECKSUMS[name]["test"] != CHECKSUMS[name]["validation"]


def test_other_tasks_than_the_pinned_are_refused(monkeypatch):
    monkeypatch.setitem(CHECKSUMS, "bandit-adapt-v0", {"test": "0" * 16})
    with pytest.raises(ValueError, match="would not be comparable"):
        SUITES["bandit-adapt-v0"].tasks()


def test_training_and_validation_never_meet_the_test_tasks():
    suite = SUITES["navigation-adapt-v0"]
    others = [suite.make_env().sample_tasks(200, seed=seed) for seed in (None, 0, 1)]
    for tasks in (*others, suite.tasks("validation")):
        assert not np.isin(tasks.goal, suite.tasks().goal).any()


@pytest.mark.parametrize("episodes", [10, 25, 50, 75, 100])
def test_the_widest_interval_on_an_mdp_suite_is_within_half_a_percent(episodes):
    result = evaluate("random", f"mdp-{episodes}-v0")
    assert 0.004 < (result.ci95[1] - result.mean) / result.mean < 0.005


@pytest.mark.parametrize("name", [n for n in TASK_SUITES if not n.startswith(SIMULATED)])
def test_random_scores_about_0_and_the_oracle_about_1(name):
    for agent, expected in (("random", 0), ("oracle", 1)):
        if name.startswith("navigation"):  # one round is enough, and a third of the steps
            result = evaluate(agent, dataclasses.replace(SUITES[name], name="short", episodes=1))
        else:
            result = evaluate(agent, name, num_tasks=500 if "adapt" in name else 150)
        low, high = result.score_ci95
        assert abs(result.score - expected) <= (high - low) + 1e-6
        assert high - low < 0.7


def test_a_quick_look_takes_the_first_tasks():
    result = evaluate("random", "bandit-k5-n10-v0", num_tasks=7, split="validation")
    tasks = SUITES["bandit-k5-n10-v0"].tasks("validation")[:7]
    assert result.optimal == pytest.approx(10 * tasks.rewards_mean.max(axis=-1).mean())
    assert result.random == pytest.approx(10 * exact.uniform_values(tasks, 1).mean())
    assert result.tasks_checksum == tasks.checksum()


def test_suites_are_frozen_and_can_be_sent_to_a_worker():
    with pytest.raises(TypeError):
        SUITES["mine"] = SUITES["mdp-10-v0"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        SUITES["mdp-10-v0"].episodes = 11
    assert all(pickle.loads(pickle.dumps(suite)) == suite for suite in SUITES.values())


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: TrialSuite("x", "metarl/TabularMPD-v0", episodes=1), "did you mean 'metarl/Tab"),
        (lambda: TrialSuite("", MDP, episodes=1), "name must be some text"),
        (lambda: TrialSuite("x", MDP, episodes=0), "episodes must be"),
        (lambda: TrialSuite("x", MDP, episodes=1, num_tasks=2.5), "num_tasks must be"),
        (lambda: TrialSuite("x", MDP, episodes=10**6, num_tasks=10**6), "the limit is"),
        (lambda: TrialSuite("x", MDP, episodes=1, num_tasks=10**8).tasks(), "the limit is"),
        (lambda: TrialSuite("x", MDP, episodes=1, env_args={"horizn": 3}), "'horizon'"),
        (lambda: TrialSuite("x", MDP, episodes=1, env_args={"trial_episodes": 3}), "unknown"),
        (lambda: AdaptationSuite("x", MDP, episodes=1, updates=0), "updates must be"),
        (lambda: RiddleSuite("x", 3), "SwitchRules"),
        (lambda: RiddleSuite("x", SwitchRules(), num_tasks=0), "num_tasks must be"),
        (lambda: SUITES["mdp-10-v0"].tasks("training"), "unknown split"),
        (lambda: evaluate("random", TrialSuite("mdp-10-v0", MDP, episodes=99)), "rename yours"),
    ],
)
def test_a_bad_suite_is_refused(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()


@pytest.mark.parametrize("name", [name for name, suite in SUITES.items() if suite.kind == "game"])
def test_games_match_their_pinned_checksums(name, monkeypatch):
    if "digit" in name:
        pytest.importorskip("sklearn")
    result = evaluate("random", name, num_tasks=500)
    assert result.tasks_checksum[:16] == CHECKSUMS[name]["test"]
    assert abs(result.score) <= result.score_ci95[1] - result.score_ci95[0]
    monkeypatch.setitem(CHECKSUMS, name, {"test": "0" * 16})
    with pytest.raises(ValueError, match="would not be comparable"):
        evaluate("random", name, num_tasks=5)


def test_a_simulated_suite_has_no_score():
    pytest.importorskip("mujoco")
    result = evaluate("random", "half-cheetah-vel-v0", num_tasks=2)
    assert (result.optimal, result.score, result.returns.shape) == (None, None, (2, 2))


class Nudger:
    def __init__(self, spec, rng):
        self.values = np.full((spec.observation_space.shape[0], spec.action_space.n), 3.0)

    def act(self, observation):
        return self.values[observation.argmax()].argmax()

    def observe(self, step):
        pair = step.observation.argmax(), step.action
        self.values[pair] += 0.3 * (step.reward - self.values[pair])


@pytest.mark.parametrize(
    ("agent", "suite", "num_tasks", "mean"),
    [
        (Nudger, "mdp-10-v0", 300, 140.7343789333),
        (Nudger, "mdp-adapt-v0", 100, 17.6760986754),
        ("greedy", "mdp-adapt-v0", 1200, 18.7721267631),
        ("oracle", "garnet-25-v0", 1500, 165.9815044420),
    ],
)
def test_a_seed_gives_what_it_gave_in_version_0_1(agent, suite, num_tasks, mean):
    assert evaluate(agent, suite, num_tasks=num_tasks, seed=3).mean == pytest.approx(mean, abs=1e-6)
