import contextlib

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import MAML
from metarl_agents.benchmark import SUITES, AdaptationSuite, AgentError, evaluate
from metarl_agents.benchmark.adaptation import BudgetedEnvs
from metarl_agents.benchmark.lanes import SuiteLanes
from metarl_agents.benchmark.plans import Batch
from metarl_envs import exact
from metarl_envs.tasks.records import Tasks

BANDIT = AdaptationSuite("arms", "metarl/BernoulliBandit-v0", episodes=20, updates=2, num_tasks=400)


class Choice:
    """Always the given action of each task."""

    def __init__(self, actions):
        self.actions = actions

    def act(self, observations):
        return np.broadcast_to(self.actions[:, None], observations.shape[:2])


class ExactChoice(Choice):
    def probabilities(self, observations):
        return np.eye(5)[self.actions][:, None].repeat(len(observations), axis=1)


class ArmTester:
    """Pulls each arm in four lanes a round, and then takes the best so far."""

    def __init__(self, policy):
        self.policy, self.pulls = policy, []

    def adapt_batch(self, envs, num_tasks, steps, seed):
        wins = np.zeros((num_tasks, 5))
        for _ in range(steps):
            envs.reset()
            wins += envs.step(np.arange(envs.num_envs) % 5)[1].reshape(num_tasks, 4, 5).sum(axis=1)
        self.pulls.append(steps * envs.num_envs // num_tasks)
        return self.policy(wins.argmax(axis=1))


def test_the_scored_return_is_after_one_update_and_the_curve_has_the_rest():
    learner = ArmTester(ExactChoice)
    result = evaluate(learner, BANDIT)
    assert set(learner.pulls) == {0, 20, 40}
    means = BANDIT.tasks().rewards_mean[:, 0]
    assert result.curve[0] == pytest.approx(means[:, 0].mean())
    assert result.curve[0] < result.mean == pytest.approx(result.curve[1])
    assert result.mean < result.curve[2] < result.optimal == pytest.approx(means.max(1).mean())
    assert result.returns.shape == (400, 1)
    assert np.isclose(result.returns, means).any(axis=1).all()  # exactly the mean of some arm


def test_sampled_scoring_agrees_with_exact_scoring():
    sampled, exactly = (evaluate(ArmTester(policy), BANDIT) for policy in (Choice, ExactChoice))
    errors = sampled.totals - exactly.totals
    assert 0 < errors.std() < 0.5 / 20**0.5
    assert abs(errors.mean()) < 3 * errors.std() / 400**0.5


@pytest.mark.parametrize(
    ("deed", "complaint"),
    [
        (lambda envs, steps: [envs.reset() for _ in range(steps + 1)], "asked for round 1 "),
        (
            lambda envs, steps: [envs.reset() for _ in range(2 * steps)],
            "update 1: asked for round 2",
        ),
        (lambda envs, steps: envs.step([0] * envs.num_envs), "no episode was running"),
        (
            lambda envs, steps: (
                steps and [envs.reset(), *(envs.step([0] * envs.num_envs) for _ in range(2))]
            ),
            "update 1: stepped while no episode was running",
        ),
        (lambda envs, steps: envs.reset(options={"task": None}), "reset options"),
        (lambda envs, steps: envs.unwrapped.get_tasks(), "no attribute 'get_tasks'"),
        (
            lambda envs, steps: steps and [envs.reset(), envs.step(np.arange(60) // 45 * 7)],
            "illegal action.*on task 2",
        ),
    ],
)
def test_the_budget_is_enforced(deed, complaint):
    class Greedy:
        def adapt_batch(self, envs, num_tasks, steps, seed):
            deed(envs, steps)
            return ExactChoice(np.zeros(num_tasks, int))

    with pytest.raises(AgentError, match=f"'Greedy', tasks 0 to 2, .*{complaint}"):
        evaluate(Greedy(), BANDIT, num_tasks=3)


def test_a_learner_that_swallows_the_refusal_gains_nothing():
    class Persistent(ArmTester):
        def adapt_batch(self, envs, num_tasks, steps, seed):
            with contextlib.suppress(Exception):
                return super().adapt_batch(envs, num_tasks, 9, seed)
            return ExactChoice(np.zeros(num_tasks, int))

    assert np.ptp(evaluate(Persistent(ExactChoice), BANDIT, num_tasks=9).curve) == 0


def test_a_lane_that_ends_early_gets_no_second_episode():
    tasks = Tasks({"goal": np.array([[0.1, 0.0], [-0.5, -0.5]])})
    (vector := SUITES["navigation-adapt-v0"].source("test").native(2)).set_tasks(tasks)
    envs = BudgetedEnvs(SuiteLanes(vector, Batch(0, tasks)), rounds=1, seed=0)
    envs.reset()
    _, _, ended, _, info = envs.step([[0.1, 0.0]] * 2)
    assert ended.tolist() == [True, False]
    np.testing.assert_allclose(info["final_obs"][0], (0.1, 0))
    observations, rewards, ended, _, _ = envs.step([[0.03, 0.03]] * 2)
    assert not (observations[0].any() or rewards[0] or ended.any())
    assert observations[1].all() and rewards[1] < 0


def test_illegal_probabilities_are_refused():
    class Doubled(ExactChoice):
        def probabilities(self, observations):
            return 2 * super().probabilities(observations)

    with pytest.raises(AgentError, match="illegal probabilities"):
        evaluate(ArmTester(Doubled), BANDIT, num_tasks=2)


@pytest.mark.parametrize("batched", [False, True])
def test_other_agents_are_scored_on_the_episode_after_their_budget(first_action, batched):
    steps = []

    class Recorder(first_action):
        def act(self, observation):
            return self.rng.integers(5, size=self.spec.num_tasks)

        def observe(self, step):
            steps.append((step.observation.argmax(-1), step.action))

    Recorder.batched = batched
    result = evaluate(Recorder, "mdp-adapt-v0", num_tasks=4)
    states, actions = np.moveaxis(steps, 0, -1).reshape(2, 4, 210)
    tasks = SUITES["mdp-adapt-v0"].tasks()[:4]
    episodes = tasks.rewards_mean[np.arange(4)[:, None], states, actions].reshape(4, 21, 10).sum(2)
    np.testing.assert_allclose(result.returns, episodes[:, 20:])
    np.testing.assert_allclose(result.curve, episodes[:, [0, 20]].mean(axis=0))
    assert result.optimal == pytest.approx(exact.optimal_values(tasks, 10).mean())


def test_maml_gains_by_adapting_and_is_scored_only_on_its_own_spaces():
    maml = MAML(gym.make("metarl/TabularMDP-v0"), seed=3)
    result = evaluate(maml, "mdp-adapt-v0", num_tasks=40)
    assert (result.agent, result.training_seed) == ("MAML", 3)
    assert result.curve[1] > result.curve[0]
    with pytest.raises(ValueError, match=r"MAML: .*cannot be scored on"):
        evaluate(maml, "grid-adapt-v0", num_tasks=2)


def test_a_learner_without_a_player_is_sent_to_the_adaptation_suites():
    with pytest.raises(ValueError, match="use an adaptation suite"):
        evaluate(ArmTester(Choice), "bandit-k5-n10-v0")


def test_the_controls_step_size_beats_much_smaller_and_larger_ones():
    suite, options = SUITES["garnet-adapt-v0"], {"num_tasks": 300, "split": "validation"}
    size = suite.untrained(0).config.inner_step_size
    others = [MAML(suite.make_env(), inner_step_size=size * factor) for factor in (0.1, 30)]
    best = max(evaluate(other, suite, **options).mean for other in others)
    assert evaluate("untrained", suite, **options).mean > best


def test_navigation_reports_three_updates():
    result = evaluate("untrained", "navigation-adapt-v0", num_tasks=4)
    assert len(result.curve) == 4
    assert result.mean == pytest.approx(result.curve[1])


def test_a_run_folder_or_an_algorithms_class_is_not_an_agent(tmp_path):
    (tmp_path / "config.json").touch()
    for folder in (tmp_path, str(tmp_path)):
        with pytest.raises(ValueError, match=r"pass load\("):
            evaluate(folder, "mdp-adapt-v0")
    with pytest.raises(TypeError, match="give a trained MAML"):
        evaluate(MAML, "mdp-adapt-v0")
