"""Plain and batched agents on whole trials."""

import dataclasses
import itertools
import subprocess
import sys

import numpy as np
import pytest

from metarl_agents.benchmark import SUITES, AgentError, TrialSuite, evaluate, trials
from metarl_envs import exact

NAVIGATION = TrialSuite(
    "walk", "metarl/Navigation2D-v0", episodes=3, num_tasks=300, env_args={"horizon": 8}
)


def test_returns_are_the_rewards_that_the_agent_saw(first_action):
    seen = []

    class Recorder(first_action):
        def __init__(self, spec, rng):
            super().__init__(spec, rng)
            seen.append([])

        def observe(self, step):
            seen[-1].append(step)

    result = evaluate(Recorder, "mdp-10-v0", num_tasks=3)
    rewards = np.array([[step.reward for step in steps] for steps in seen])
    np.testing.assert_allclose(result.returns, rewards.reshape(3, 10, 10).sum(axis=2))
    assert result.mean == pytest.approx(rewards.sum() / 3)
    assert result.regret == pytest.approx(result.optimal - result.mean)
    span = result.optimal - result.random
    assert result.score == pytest.approx((result.mean - result.random) / span)
    np.testing.assert_allclose(result.curve, result.returns.mean(axis=0))
    steps = seen[0]
    assert [step.done for step in steps] == ([False] * 9 + [True]) * 10
    for step, following in itertools.pairwise(steps):
        expected = 0 if step.done else step.next_observation.argmax()
        assert following.observation.argmax() == expected


def test_a_fixed_policy_scores_its_exact_value(first_action):
    result = evaluate(first_action, "mdp-10-v0", num_tasks=300)
    policy = np.eye(5)[np.zeros(10, int)]
    values = 10 * exact.policy_values(SUITES["mdp-10-v0"].tasks()[:300], policy, 10)
    errors = result.totals - values
    assert abs(errors.mean()) < 3 * errors.std() / 300**0.5
    assert errors.std() < 0.6 * values.std()  # so each total belongs to its own task


@pytest.mark.parametrize("suite", ["grid-10-v0", NAVIGATION])
def test_plain_and_batched_agree_where_there_is_no_noise(suite, monkeypatch):
    """In navigation some episodes end early, and the lanes fall out of step."""
    monkeypatch.setattr(trials, "BATCH", 128)
    logs = {}

    class Plain:
        def __init__(self, spec, rng):
            self.discrete = spec.action_space.shape == ()
            self.episode = self.total = np.zeros(spec.num_tasks or (), int)
            self.log = logs.setdefault(type(self), [])

        def act(self, observation):
            if self.discrete:
                return (observation.argmax(-1) + self.episode) % 2 + 2
            return np.multiply.outer(1 + self.episode, (0.02, -0.015))

        def observe(self, step):
            self.episode = self.episode + step.done
            self.log.append(np.array(step.next_observation))

    class Batched(Plain):
        batched = True

    plain, batched = (evaluate(agent, suite, num_tasks=300) for agent in (Plain, Batched))
    np.testing.assert_allclose(plain.returns, batched.returns, rtol=1e-9)
    assert plain.returns.std() > 0
    steps = 150 if suite == "grid-10-v0" else 24
    assert (len(logs[Plain]) < 300 * steps) == (suite is NAVIGATION)
    np.testing.assert_array_equal(logs[Plain][:steps], [row[0] for row in logs[Batched][:steps]])


def test_the_agent_is_told_nothing_about_its_task(first_action):
    specs = []

    def factory(spec, rng):
        specs.append(spec)
        return first_action(spec, rng)

    factory.needs_tasks = True  # only the built-in oracle is handed them
    evaluate(factory, "bandit-k10-n10-v0", num_tasks=2)
    assert specs[0] is specs[1]
    assert (specs[0].horizon, specs[0].episodes, specs[0].action_space.n) == (1, 10, 10)
    assert dataclasses.asdict(specs[0].distribution) == {"num_arms": 10}


@pytest.mark.parametrize("batched", [False, True])
def test_the_seed_alone_decides_the_result(first_action, batched):
    class Sampler(first_action):
        def act(self, observation):
            return (self.spec.action_space.sample() + self.rng.integers(5, size=shape)) % 5

    Sampler.batched, shape = batched, 20 if batched else None
    first, again, other = (evaluate(Sampler, "mdp-10-v0", num_tasks=20, seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.returns, again.returns)
    assert not np.isin(first.returns, other.returns).any()
    assert first.tasks_checksum == other.tasks_checksum


def test_a_batched_agent_cannot_edit_its_score(first_action):
    class Honest(first_action):
        batched = True

        def act(self, observation):
            return [0] * len(observation)

    class Scribbler(Honest):
        def observe(self, step):
            step.reward += 100
            step.done[:] = False

    honest, scribbler = (evaluate(a, "mdp-10-v0", num_tasks=5) for a in (Honest, Scribbler))
    np.testing.assert_array_equal(honest.returns, scribbler.returns)


def test_an_exception_names_the_agent_the_task_the_step_and_the_line(first_action):
    calls = iter(range(2 * 100 + 3 * 10 + 4))

    class Brittle(first_action):
        def act(self, observation):
            return next(calls) % 5

    place = r"agent 'Brittle', task 2, episode 3, step 4: raised StopIteration"
    with pytest.raises(
        AgentError, match=place + r" \(test_evaluate.py, line \d+, in act\)"
    ) as info:
        evaluate(Brittle, "mdp-10-v0", num_tasks=5)
    assert isinstance(info.value.__cause__, StopIteration)


@pytest.mark.parametrize("action", [-1, 5, 1.5, float("nan"), None, "0", [0], np.zeros(2, int)])
def test_an_illegal_action_is_named(first_action, action):
    class Wild(first_action):
        def act(self, observation):
            return action

    with pytest.raises(AgentError, match="'Wild', task 0, episode 0, step 0: chose an illegal"):
        evaluate(Wild, "mdp-10-v0", num_tasks=2)


@pytest.mark.parametrize(
    ("actions", "complaint"),
    [
        ([0, 0, 9, 0], "action: 9 .*on task 6"),
        ([0, 0.5, 0, 0], "action: 0.5 .*on task 5"),
        ([0, 0, 0], "action: .*for each of 4 lanes"),
        ([0, [0], 0, 0], "action: "),
        (None, "action: "),
    ],
)
def test_an_illegal_batch_is_named(first_action, monkeypatch, actions, complaint):
    monkeypatch.setattr(trials, "BATCH", 4)
    calls = iter(range(999))

    class Wild(first_action):
        batched = True

        def act(self, observation):
            return actions if next(calls) == 100 + 12 else [0] * 4

    with pytest.raises(AgentError, match=f"tasks 4 to 7, episode 1, step 2: .*{complaint}"):
        evaluate(Wild, "mdp-10-v0", num_tasks=8)


@pytest.mark.parametrize(
    ("agent", "suite", "options", "complaint"),
    [
        ("thomson", "bandit-k5-n10-v0", {}, "did you mean 'thompson'"),
        ("random", "mdp-10", {}, "did you mean 'mdp-10-v0'"),
        ("random", 10, {}, "a suite must be"),
        ("gittins", "mdp-10-v0", {}, "does not play mdp-10-v0; these do: random"),
        ("greedy", "switch-3-v0", {}, "these do: random, last-day"),
        ("random", "mdp-10-v0", {"workers": 0}, "workers must be"),
        ("random", "mdp-10-v0", {"record": "yes"}, "record must be"),
        ("random", "mdp-10-v0", {"settings": {"net": object()}}, "but net is"),
        (object(), "mdp-10-v0", {}, "not an instance of object"),
        (lambda: 0, "mdp-10-v0", {}, "takes 0 positional arguments"),
        (lambda spec, rng: None, "mdp-10-v0", {}, "no attribute 'act'"),
        (lambda spec, rng: sys.exit(3), "mdp-10-v0", {}, "raised SystemExit: 3"),
        ("random", "mdp-10-v0", {"num_tasks": 0}, "from 1 to 7,000"),
        ("random", "mdp-10-v0", {"num_tasks": 7001}, "from 1 to 7,000"),
        ("random", "mdp-10-v0", {"seed": -1}, "seed must be"),
        ("random", "mdp-10-v0", {"split": "tests"}, "unknown split"),
        ("random", "mdp-10-v0", {"name": 3}, "name must be"),
    ],
)
def test_bad_arguments_are_refused(agent, suite, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        evaluate(agent, suite, **{"num_tasks": 2, **options})


def test_an_agent_in_main_and_the_baselines_run_without_torch(examples):
    example = str(examples / "own_agent.py")
    program = (
        f"import runpy, sys; runpy.run_path({example!r}, run_name='__main__')"
        "; assert not {'torch', 'matplotlib'} & sys.modules.keys()"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    (row,) = (line.split() for line in run.stdout.splitlines() if line.startswith("QLearner"))
    assert float(row[1]) > 140


def test_the_callback_is_told_the_share_done():
    shares = []
    evaluate("random", "bandit-k5-n10-v0", num_tasks=2048, callback=shares.append)
    assert shares == [0.5, 1.0]
