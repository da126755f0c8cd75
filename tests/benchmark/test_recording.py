"""Learning histories."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from metarl_agents import RL2
from metarl_agents.benchmark import SUITES, AdaptationSuite, TrialSuite, evaluate, load_trajectories
from metarl_envs import exact

WALK = TrialSuite(
    "walk", "metarl/Navigation2D-v0", episodes=3, num_tasks=300, env_args={"horizon": 8}
)


def episode_sums(steps):
    count = steps.final_observations.shape[1]
    return np.stack([(steps.rewards * (steps.episodes == k)).sum(1) for k in range(count)], axis=1)


@pytest.mark.parametrize("batched", [False, True])
def test_every_step_is_kept_as_the_agent_saw_it_before_it_could_change_it(batched):
    logs = []

    class Scribbler:
        def __init__(self, spec, rng):
            self.action = np.tile([0.044, 0.0095], (spec.num_tasks, 1) if batched else 1)
            logs.append([])

        def act(self, observation):
            self.seen = observation.copy()
            return self.action

        def observe(self, step):
            logs[-1].append((self.seen, np.array(step.next_observation), np.array(step.done)))
            step.observation[:] = 9

    Scribbler.batched = batched
    result = evaluate(Scribbler, WALK, record=True)
    steps = result.trajectories
    assert steps.lengths.min() < steps.lengths.max() == 24  # some episodes end early
    np.testing.assert_allclose(episode_sums(steps), result.returns, rtol=1e-5)
    for task in (steps.lengths.argmin(), 0, 299):
        log = [[part[task] for part in step] for step in logs[0]] if batched else logs[task]
        seen, arrived, done = map(np.array, zip(*log[: steps.lengths[task]], strict=True))
        np.testing.assert_array_equal(steps.observations[task, : len(seen)], seen)
        np.testing.assert_array_equal(steps.final_observations[task], arrived[done])
        assert not steps.observations[task, len(seen) :].any()
    assert evaluate(Scribbler, WALK).totals.tolist() == result.totals.tolist()


def test_optimal_actions_are_those_of_the_exact_plan():
    steps = evaluate("psrl", "mdp-10-v0", num_tasks=6, record=True).trajectories
    best = exact.optimal_q_values(SUITES["mdp-10-v0"].tasks()[:6], 10).argmax(axis=-1)
    expected = best[np.arange(6)[:, None], np.arange(100) % 10, steps.observations.argmax(axis=-1)]
    np.testing.assert_array_equal(steps.optimal_actions, expected)
    told = evaluate("oracle", "key-to-door-v0", num_tasks=6, record=True).trajectories
    np.testing.assert_array_equal(told.optimal_actions, told.actions)


def test_training_histories_are_of_any_number_of_other_tasks():
    suite = TrialSuite("few", "metarl/BernoulliBandit-v0", episodes=2, num_tasks=5)
    drawn = [
        evaluate("random", suite, split="train", num_tasks=9, seed=seed, record=True)
        for seed in (0, 1)
    ]
    means = [result.trajectories.tasks["rewards_mean"] for result in drawn]
    assert len(np.unique([*means[0], *means[1], *suite.tasks().rewards_mean])) == 5 * 23


def test_a_learners_history_has_each_policys_scored_episodes_and_its_experience():
    options = {"episodes": 3, "updates": 2, "scored_episodes": 2, "env_args": {"horizon": 5}}
    suite = AdaptationSuite("walk", "metarl/Navigation2D-v0", num_tasks=4, **options)
    result = evaluate("untrained", suite, record=True)
    steps = result.trajectories
    assert steps.updates.tolist() == [0] * 5 + [1] * 5 + [2] * 2
    assert steps.scored.tolist() == [1, 1, 0, 0, 0] * 2 + [1, 1]
    scored = episode_sums(steps)[:, steps.scored].reshape(4, 3, 2)
    np.testing.assert_allclose(scored.mean(axis=(0, 2)), result.curve, rtol=1e-5)
    assert evaluate("untrained", suite).totals.tolist() == result.totals.tolist()


def test_numpy_opens_the_commands_files_by_itself(command):
    arguments = "thompson", "a/b=random", "a:b=random", "--split", "train", "--num-tasks", 7
    assert command("bench", "bandit-k5-n10-v0", *arguments, "--record", "steps")[0] == 0
    assert len(list(Path("steps").iterdir())) == 3
    (path,) = Path("steps").glob("bandit-k5-n10-v0.thompson.train.*.npz")
    result = evaluate("thompson", "bandit-k5-n10-v0", split="train", num_tasks=7, record=True)
    with np.load(path) as file:
        metadata = json.loads(str(file["metadata"]))
        assert (metadata["format"], metadata["format_version"]) == ("metarl-trajectories", 1)
        assert (file["optimal_actions"] == file["task_rewards_mean"].argmax(axis=-1)).all()
        assert file["rewards"].tolist() == result.returns.tolist()
    loaded, result = load_trajectories(path), copy.deepcopy(result)
    assert loaded.metadata == result.trajectories.metadata
    np.testing.assert_equal(loaded.arrays(), result.trajectories.arrays())


def test_a_damaged_or_foreign_file_is_neither_read_nor_replaced(tmp_path):
    steps = evaluate("random", "grid-10-v0", num_tasks=2, record=True).trajectories
    steps.save(whole := tmp_path / "whole.npz")
    steps.save(whole)
    (tmp_path / "cut.npz").write_bytes(whole.read_bytes()[:-30])
    np.savez(tmp_path / "other.npz", x=[1])
    np.savez(tmp_path / "pickled.npz", metadata=np.array({}))
    np.savez(
        tmp_path / "new.npz", metadata='{"format": "metarl-trajectories", "format_version": 2}'
    )
    for name in ("cut.npz", "other.npz", "pickled.npz", "new.npz"):
        with pytest.raises(ValueError, match=name):
            load_trajectories(tmp_path / name)
        with pytest.raises(FileExistsError, match="replaces only"):
            steps.save(tmp_path / name)


def test_a_history_past_the_limit_is_refused_before_it_is_played():
    with pytest.raises(ValueError, match="recorded observations would hold"):
        evaluate("random", TrialSuite("x", "metarl/GridWorld-v0", episodes=9999), record=True)


@pytest.mark.parametrize("agent", ["plain", "random", "untrained"])
def test_without_a_horizon_a_history_is_refused_within_its_first_episodes(
    arms, first_action, agent
):
    steps = []

    class Large(arms):
        observation_space = spaces.Box(0, 1, (2**12,))

        def look(self):
            return np.zeros(2**12, np.float32)

        def step(self, action):
            steps.append(action)
            self.pulls += 1
            return self.look(), 0.0, self.pulls == 9, False, {}

        def uniform_values(self, tasks):
            return [0] * len(tasks)

    kind = AdaptationSuite if agent == "untrained" else TrialSuite
    suite = kind("large", Large, episodes=1, num_tasks=2**14, lanes=2)
    with pytest.raises(ValueError, match="recorded observations would hold"):
        evaluate(first_action if agent == "plain" else agent, suite, record=True)
    assert len(steps) < 300


def test_a_history_has_the_tasks_of_any_env(arms):
    class Nested(arms):
        def sample_tasks(self, count):
            return [{"arm": n % 3, "wind": {"x": [n, 0.5]}, "path": [0] * n} for n in range(count)]

    suite = TrialSuite("nested", Nested, num_tasks=3)
    tasks = evaluate("random", suite, record=True).trajectories.tasks
    assert {name: array.tolist() for name, array in tasks.items()} == {
        "arm": [0, 1, 2],
        "wind.x": [[0, 0.5], [1, 0.5], [2, 0.5]],
        "path": ["[]", "[0]", "[0, 0]"],
    }


@pytest.mark.parametrize("batched", [False, True])
def test_a_history_can_keep_the_memory_that_chose_each_action(first_action, batched, tmp_path):
    class Summing(first_action):
        def __init__(self, spec, rng):
            self.states = np.zeros((spec.num_tasks, 1) if batched else 1)

        def act(self, observation):
            return np.zeros(self.states.shape[:-1], int)

        def observe(self, step):
            self.states[..., 0] += step.reward

    Summing.batched = batched
    evaluate(Summing, "mdp-10-v0", num_tasks=3, record="states").trajectories.save(tmp_path / "s")
    steps = load_trajectories(tmp_path / "s")
    before = steps.rewards.cumsum(axis=1) - steps.rewards
    np.testing.assert_allclose(steps.states[..., 0], before, atol=1e-3)
    assert evaluate(Summing, "mdp-10-v0", num_tasks=3, record=True).trajectories.states is None


def test_a_damaged_table_of_contents_is_an_error_that_names_the_file(tmp_path):
    path = tmp_path / "steps.npz"
    evaluate("random", "grid-10-v0", num_tasks=2, record=True).trajectories.save(path)
    data = bytearray(path.read_bytes())
    data[data.rindex(b"PK\x01\x02") + 10] = 77  # the last member's method of compression
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"steps\.npz is not a readable file of trajectories"):
        load_trajectories(path)


def test_a_history_can_keep_the_memory_of_rl2():
    agent = RL2(SUITES["bandit-k5-n10-v0"].make_env(), trial_episodes=10)
    steps = evaluate(agent, "bandit-k5-n10-v0", num_tasks=3, record="states").trajectories
    assert steps.states.shape == (3, 10, agent.state_size)
    assert not np.ptp(steps.states[:, 0], axis=0).any()  # nothing is known before the first pull
    assert np.ptp(steps.states[:, -1], axis=0).any()
