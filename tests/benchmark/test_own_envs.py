"""Suites of envs that are not ours."""

import json
import math
import random
import runpy
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from metarl_agents import MAML
from metarl_agents.benchmark import (
    AdaptationSuite,
    AgentError,
    TrialSuite,
    compare,
    evaluate,
    load_results,
    render,
    save_results,
)

MDP, BANDIT = "metarl/TabularMDP-v0", "metarl/BernoulliBandit-v0"


class Stayer:
    """Moves on to the next arm until one pays."""

    def __init__(self, spec, rng):
        self.arm = np.zeros(spec.num_tasks or (), int)

    def act(self, observation):
        return self.arm

    def observe(self, step):
        self.arm = (self.arm + (np.asarray(step.reward) == 0)) % 3


class BatchedStayer(Stayer):
    batched = True


class Tester:
    """Tries each arm in one lane, and keeps the best."""

    __test__ = False

    def adapt_batch(self, envs, num_tasks, steps, seed):
        wins = np.zeros((num_tasks, 3))
        for _ in range(steps):
            envs.reset()
            for _ in range(2):
                wins += envs.step(np.arange(envs.num_envs) % 3)[1].reshape(num_tasks, 3)
        self.best = wins.argmax(axis=1)
        return self

    def act(self, observations):
        return np.broadcast_to(self.best[:, None], observations.shape[:2])


def goals(suite):
    return np.array([task["arm"] for task in suite.tasks()])


@pytest.mark.parametrize("agent", [Stayer, BatchedStayer])
@pytest.mark.parametrize("form", ["function", "object", "locked object", "id"])
def test_each_task_gets_its_own_return(arms, agent, form, monkeypatch):
    monkeypatch.setitem(gym.registry, "Arms-v0", gym.envs.registration.EnvSpec("Arms-v0", arms))
    locked = arms(lock=threading.Lock())
    given = {"function": arms, "object": arms(), "locked object": locked, "id": "Arms-v0"}[form]
    suite = TrialSuite("arms", given, episodes=3, num_tasks=70)
    result = evaluate(agent, suite)
    assert result.totals.tolist() == (6 - goals(suite)).tolist()
    assert (result.optimal, result.score, result.regret, result.score_ci95) == (None,) * 4
    assert abs(result.random - 2) < 0.8


def test_an_env_object_is_played_as_it_stands_and_keeps_its_task(arms):
    env = arms(lock=threading.Lock(), goal=2)
    suite = TrialSuite("arms", env, episodes=2, num_tasks=9)
    before = evaluate(Stayer, suite)
    env.pay = 10.0
    after = evaluate(Stayer, suite)
    assert (after.totals.tolist(), env.goal) == ((10 * before.totals).tolist(), 2)
    with pytest.raises(ValueError, match="not the same tasks"):
        compare(before, after)


def test_a_learner_adapts_on_a_users_env_with_few_envs(arms):
    made = []

    def make():
        made.append(arms())
        return made[-1]

    suite = AdaptationSuite("arms", make, episodes=3, num_tasks=40, lanes=6, optimal=2)
    result = evaluate(Tester(), suite)
    assert len(made) <= 6 + 1  # one more draws training tasks, to see that these are held out
    assert result.curve.tolist() == [2 * np.mean(goals(suite) == 0), 2]
    assert (result.score, result.regret) == (1, 0)
    with pytest.raises(ValueError, match="give the suite a function"):
        evaluate(Tester(), AdaptationSuite("x", arms(lock=threading.Lock()), episodes=3))


def test_the_optimum_is_a_function_of_the_task_or_the_envs_own(arms):
    class Knowing(arms):
        def optimal_values(self, tasks):
            return [2.0] * len(tasks)

    suite = TrialSuite("a", arms, episodes=2, num_tasks=9, optimal=lambda task: 2 + task["arm"])
    assert evaluate("random", suite).optimal == pytest.approx(4 + 2 * goals(suite).mean())
    assert evaluate("random", TrialSuite("b", Knowing, episodes=2, num_tasks=4)).optimal == 4
    for make in (Knowing, partial(gym.make, BANDIT)):
        doubled = gym.wrappers.TransformReward(make(), lambda reward: 2 * reward)
        assert evaluate("random", TrialSuite("c", doubled, episodes=2, num_tasks=4)).optimal is None


def test_constant_rewards_have_no_score(arms, tmp_path):
    class Flat(arms):
        def paid(self, action):
            return 0.1

    rounded = TrialSuite("rounded", Flat, episodes=1, num_tasks=7, optimal=0.2 + 1e-15)
    assert math.isnan(evaluate("random", rounded).score)
    result = evaluate("random", TrialSuite("flat", Flat, episodes=3, num_tasks=7, optimal=0.2))
    save_results(tmp_path / "r.json", result)
    assert math.isnan(result.score)
    assert math.isnan(load_results(tmp_path / "r.json")[0].score)


@pytest.mark.parametrize("agent", [Stayer, BatchedStayer])
@pytest.mark.parametrize(
    ("reduce", "by_goal"),
    [
        ("max", [1, 1, 0]),
        ("min", [1, 0, 0]),
        ("sum", [2, 1, 0]),
        ("mean", [1, 0.5, 0]),
        ("last", [1, 1, 0]),
    ],
)
def test_the_metric_may_be_a_key_of_info(arms, agent, reduce, by_goal):
    class Telling(arms):
        def info(self):
            return {"success": self.last == self.goal} if self.pulls else {}

    options = {"episodes": 1, "num_tasks": 12, "env_args": {"pay": -5.0}, "reduce": reduce}
    suite = TrialSuite("arms", Telling, metric="success", **options)
    result = evaluate(agent, suite)
    assert result.totals.tolist() == np.take(by_goal, goals(suite)).tolist()
    assert result.measure == "total success"
    with pytest.raises(ValueError, match=r"'sucess' was in no info.*\['success'\]"):
        evaluate(agent, TrialSuite("arms", Telling, metric="sucess", **options))


@pytest.fixture
def odd(arms):
    """Nested observations, actions of two parts that start from 1, and a mask on the first."""

    class Odd(arms):
        observation_space = spaces.Dict(x=spaces.Box(0, 2, (2, 2)), n=spaces.Discrete(3, start=5))
        action_space = spaces.MultiDiscrete([3, 2], start=[1, 1], dtype=np.int32)

        def look(self):
            return {"x": np.full((2, 2), self.pulls, np.float32), "n": 5 + self.pulls}

        def info(self):
            return {"action_mask": np.array([*(np.arange(3) == self.goal), 1, 1], np.int8)}

        def paid(self, action):
            assert action[0] == self.goal + 1, "a masked action was played"
            return 1.0

    return Odd


@pytest.mark.parametrize("kind", [TrialSuite, AdaptationSuite])
@pytest.mark.parametrize("agent", ["random", "untrained"])
def test_the_controls_play_any_spaces_and_keep_to_masks(odd, kind, agent):
    result = evaluate(agent, kind("odd", odd, episodes=2, num_tasks=3), record=True)
    assert (result.returns == 2).all()
    assert result.trajectories.observations.shape[2:] == (7,)


def test_a_plain_agent_is_given_the_mask_or_told_of_it(odd, first_action):
    class Heeding(first_action):
        def act(self, observation, mask):
            assert observation in self.spec.observation_space
            return [1 + mask[:3].argmax(), 2]

    class Heedless(first_action):
        def act(self, observation):
            return [1, 1]

    suite = TrialSuite("odd", odd, episodes=2, num_tasks=9)
    assert evaluate(Heeding, suite).mean == 4
    with pytest.raises(AgentError, match="action_mask forbids"):
        evaluate(Heedless, suite)


@pytest.mark.parametrize("action", [3, -1, 0.5, None, [0], "0"])
def test_an_illegal_action_never_reaches_the_env(arms, first_action, action):
    agent = type("Wild", (first_action,), {"act": lambda self, observation: action})
    with pytest.raises(AgentError, match="task 0, episode 0, step 0: chose an illegal"):
        evaluate(agent, TrialSuite("arms", arms, episodes=1, num_tasks=2))


@pytest.mark.parametrize("agent", ["random", Stayer, BatchedStayer])
def test_an_observation_may_hold_what_is_no_numbers(arms, agent):
    class Told(arms):
        observation_space = spaces.Dict(x=arms.observation_space, mission=gym.Space(dtype=str))

        def look(self):
            return {"x": super().look(), "mission": "pull"}

    told, plain = (TrialSuite("arms", env, episodes=2, num_tasks=40) for env in (Told, arms))
    assert evaluate(agent, told).totals.tolist() == evaluate(agent, plain).totals.tolist()
    with pytest.raises((TypeError, ValueError), match=r"observation\['mission'\]"):
        evaluate(agent, told, record=True)


@pytest.mark.parametrize("batched", [False, True])
def test_an_env_without_tasks_is_scored_on_seeded_episodes(first_action, batched):
    class Left(first_action):
        def act(self, observation):
            return np.zeros(self.spec.num_tasks or (), int)

    Left.batched, env = batched, gym.make("CartPole-v1")
    suite, lengths = TrialSuite("pole", "CartPole-v1", num_tasks=40), []
    for seed in suite.tasks():
        env.reset(seed=seed)
        lengths.append(next(step for step in range(1, 99) if env.step(0)[2]))
    assert evaluate(Left, suite).totals.tolist() == lengths
    assert not {*suite.tasks()} & {*suite.tasks("validation"), *suite.tasks("train")}


def test_the_envs_own_fault_is_not_the_agents(arms):
    class Brittle(arms):
        def paid(self, action):
            return float("no")

    with pytest.raises(ValueError, match=r"the env raised ValueError.*conftest.py") as caught:
        evaluate(Stayer, TrialSuite("arms", Brittle, episodes=1, num_tasks=2))
    assert not isinstance(caught.value, AgentError)


@pytest.mark.parametrize(
    "draw",
    [
        lambda env: np.random.random(),  # noqa: NPY002
        lambda env: random.random(),
        lambda env: torch.rand(1).item(),
        lambda env: torch.rand(1, generator=env.torchs).item(),
        lambda env: env.unseeded.random(),
        lambda env: env.seeded.random(),
        lambda env: env.observation_space.sample()[0] / 2,
    ],
)
def test_tasks_and_noise_repeat_whatever_generator_the_env_uses(arms, draw):
    class Older(arms):
        def __init__(self):
            self.unseeded, self.seeded = np.random.default_rng(), np.random.RandomState(0)
            self.observation_space, self.torchs = spaces.Box(0, 2, (1,)), torch.Generator()
            self.torchs.seed()

        def sample_tasks(self, count):
            return [{"arm": 0, "pay": draw(self)} for _ in range(count)]

        def paid(self, action):
            return draw(self)

    suite = TrialSuite("old", Older, episodes=1, num_tasks=64)
    assert suite.tasks() == suite.tasks() != suite.tasks("validation")
    assert Older().sample_tasks(64) != suite.tasks()
    state = random.getstate()
    first, again = (evaluate(BatchedStayer, suite) for _ in range(2))
    assert compare(first, again) == (0, (0, 0))
    assert len(set(first.totals)) == 64
    assert random.getstate() == state


def test_a_trained_agent_plays_with_its_own_running_statistics(arms):
    seen = []

    class Spy(gym.ObservationWrapper):
        def observation(self, observation):
            seen.append(self.env.obs_rms.count)
            return observation

    def make():
        return Spy(gym.wrappers.NormalizeObservation(arms()))

    maml = MAML(make, tasks=4, episodes=8).learn(2)
    count = float(maml.statistics()["obs_rms.0.count"])
    evaluate(maml, AdaptationSuite("arms", make, episodes=2, num_tasks=3))
    assert count < seen[-1] < count + 4
    assert float(maml.statistics()["obs_rms.0.count"]) == count
    rescaled = TrialSuite("x", lambda: gym.wrappers.NormalizeReward(arms()), episodes=1)
    with pytest.raises(ValueError, match="leave it out"):
        evaluate("random", rescaled)


def test_a_function_that_makes_our_env_is_that_env():
    ours = evaluate("greedy", TrialSuite("a", MDP, episodes=2, num_tasks=9))
    made = evaluate("greedy", TrialSuite("b", lambda: gym.make(MDP), episodes=2, num_tasks=9))
    assert (made.totals.tolist(), made.optimal) == (ours.totals.tolist(), ours.optimal)


def test_on_shifted_tasks_agents_get_the_training_prior(first_action):
    priors = []

    def spy(spec, rng):
        priors.append(spec.distribution.horizon)
        return first_action(spec, rng)

    options = {"episodes": 2, "num_tasks": 5, "env_args": {"horizon": 6}}
    suite = TrialSuite("longer", MDP, train_args={"horizon": 3}, **options)
    result = evaluate(spy, suite, record=True)
    assert (set(priors), result.trajectories.rewards.shape) == ({3}, (5, 12))
    assert "prior that agents are given is that of metarl/TabularMDP-v0 (horizon=3)" in " ".join(
        render(result).split()
    )
    plain = TrialSuite("plain", MDP, **options)
    assert evaluate("oracle", suite).mean == evaluate("oracle", plain).mean
    assert evaluate("random", suite, split="train", record=True).trajectories.lengths[0] == 6
    with pytest.raises(ValueError, match="not the spaces"):
        evaluate("greedy", TrialSuite("x", MDP, train_args={"num_actions": 2}, **options))


def test_a_trained_agent_is_labelled_on_another_prior_and_refused_on_other_inputs():
    garnet = partial(AdaptationSuite, "g", "metarl/GarnetMDP-v0", episodes=2, num_tasks=3)
    maml = MAML(garnet().make_env(), tasks=2, episodes=2).learn(1)
    own, shifted = evaluate(maml, garnet()), evaluate(maml, garnet(env_args={"branching": 3}))
    assert (own.shift, own.env_steps) == ("", maml.env_steps)
    assert "GarnetMDP" in own.trained_on
    assert "branching" in shifted.shift
    assert "shifted" in render(shifted)
    timed = MAML(gym.make(MDP, num_states=9, time_feature=True))  # ten columns too
    with pytest.raises(ValueError, match="cannot be scored on"):
        evaluate(timed, "mdp-adapt-v0", num_tasks=2)


def test_the_command_takes_an_id_or_a_function(command, examples):
    arguments = "random", "--episodes", 2, "--num-tasks", 4, "--json"
    output = command("bench", BANDIT, *arguments, "--adapt", "--env-args", "num_arms=7")[1]
    (entry,) = json.loads(output)
    assert (entry["suite"], entry["protocol"]) == ("BernoulliBandit-v0-adapt-2", "adaptation")
    assert "num_arms=7" in entry["description"]
    function = f"{examples / 'own_env_table.py'}:make_env"
    (entry,) = json.loads(command("bench", function, *arguments)[1])
    assert (entry["num_tasks"], entry["optimal"], len(entry["curve"])) == (4, None, 2)


@pytest.mark.parametrize("name", ["own_env_table.py", "own_game_table.py"])
def test_the_examples_give_a_latex_table_of_paired_differences(examples, capsys, name):
    runpy.run_path(str(examples / name), run_name="__main__")
    output = capsys.readouterr().out
    (row,) = (line for line in output.splitlines() if line.startswith("random"))
    difference, half_width = map(float, row.split("$-$")[-1].rstrip(" \\").split("$\\pm$"))
    assert "\\toprule" in output
    assert difference > half_width > 0
