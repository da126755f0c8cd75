"""Trained agents at play: by hand, on suites, and from the command line."""

import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import RL2, evaluate, load
from metarl_agents.benchmark import TrialSuite
from metarl_agents.cli import main
from metarl_agents.interface import Spec, Step


@pytest.mark.parametrize(
    ("name", "suite", "tasks", "beaten"),
    [
        ("rl2-bandit", "bandit-k5-n10-v0", 4000, 6.4),  # Thompson sampling earns 5.85
        ("rl2-varibad-grid", "varibad-grid-v0", 1000, 33),  # Bayes-optimal 37.21
        ("rl3-tabular-mdp", "mdp-10-v0", 1000, 156.2),  # the RL² paper's
    ],
)
def test_the_shipped_agents_play_well_and_train_on(name, suite, tasks, beaten):
    agent = load(name)
    assert evaluate(agent, suite, num_tasks=tasks).ci95[0] > beaten
    assert agent.learn(1).metrics[-1]["trial_return"] > 0.85 * beaten


def test_a_longer_trial_than_that_of_training_is_a_shift():
    agent = load("rl2-bandit")
    assert not evaluate(agent, "bandit-k5-n10-v0", num_tasks=2).shift
    assert "trial_episodes=10" in evaluate(agent, "bandit-k5-n100-v0", num_tasks=2).shift


def test_the_shipped_cheetah_runs_the_way_that_pays():
    pytest.importorskip("mujoco")
    result = evaluate(load("rl2-half-cheetah-dir"), "half-cheetah-dir-v0", num_tasks=12)
    assert result.curve[-1] > 700  # always running one way would earn about 0


def test_rl3_plays_other_numbers_of_arms_and_states(play):
    agent = load("rl3-tabular-mdp")
    sizes, shares = {"num_states": 4, "num_actions": 9, "horizon": 5, "reward_std": 0.1}, []
    for seed in range(24):  # one task's share is anything from 0.7 to 1
        env = gym.make("metarl/TabularMDP-v0", task_seed=seed, **sizes)
        late = play(agent.agent(env, episodes=30, seed=seed), env, 30, seed)[-25:]
        best = env.unwrapped.optimal_values(env.unwrapped.get_task())[0]
        shares.append(sum(step.reward for step in late) / 5 / best)
    assert sum(shares) / len(shares) > 0.85  # random play earns about 0.4
    assert evaluate(agent, "bandit-k10-n100-v0", num_tasks=100).mean > 70  # random earns 50


def test_an_agent_is_not_scored_where_its_inputs_mean_something_else(kind):
    with pytest.raises(ValueError, match="cannot be scored"):
        evaluate(load("rl2-bandit"), "bandit-k10-n10-v0", num_tasks=2)
    env = gym.wrappers.TransformReward(gym.make("metarl/BernoulliBandit-v0"), lambda r: 9 * r)
    with pytest.raises(ValueError, match="rewards"):
        evaluate(kind(env, tasks=2).learn(1), "bandit-k5-n10-v0", num_tasks=2)


@pytest.mark.parametrize("name", ["rl2-bandit", "rl3-tabular-mdp"])
def test_an_adaptation_suite_scores_the_episode_after_the_free_ones(name):
    assert evaluate(load(name), "bandit-adapt-v0", num_tasks=500).ci95[0] > 0.65  # random: 0.5


def test_one_agent_acts_as_a_batch_of_one_that_is_told_nothing_of_the_prior(tiny, play):
    env = gym.make("metarl/TabularMDP-v0", horizon=3)
    agent = tiny().learn(1)
    single = agent.agent(seed=3)
    rng = pickle.loads(pickle.dumps(single._player.actor._rng))
    batched = agent.player(Spec(env.observation_space, env.action_space, None, 2, 1), rng)
    for step in play(single, env, 2):
        assert batched.act(step.observation[None]) == [step.action]
        batched.observe(Step(*(np.asarray(getattr(step, name))[None] for name in Step.__slots__)))


def test_an_agent_starts_empty_and_pickles_partway(play):
    agent, env = load("rl2-varibad-grid"), gym.make("metarl/VariBADGrid-v0")

    def actions(player):
        return [step.action for step in play(player, env, 2)]

    player = agent.agent()
    first = actions(player)
    assert actions(pickle.loads(pickle.dumps(player))) == actions(player) != first
    assert actions(agent.agent()) == first


@pytest.mark.parametrize("name", ["rl2-bandit", "rl3-tabular-mdp"])
def test_an_agent_learns_from_the_action_that_was_taken(name):
    env = gym.make("metarl/BernoulliBandit-v0")
    seen = env.reset()[0]
    for arm in (1, 3):
        player = load(name).agent(env)
        for action, reward in [(arm, 1.0), (0, 0.0), (2, 0.0), (4, 0.0), *[(arm, 1.0)] * 4]:
            player.act(seen)
            player.observe(Step(seen, action, 3 * reward if "rl3" in name else reward, seen, True))
        assert player.act(seen) == arm


def test_steps_out_of_turn_or_out_of_range_are_refused(tiny, arms):
    player, seen = tiny(arms()).agent(), np.ones(1, np.float32)
    step = Step(seen, 0, 0.0, seen, True)
    with pytest.raises(RuntimeError, match="followed act"):
        player.observe(step)
    player.act(seen)
    with pytest.raises(RuntimeError, match="call observe"):
        player.act(seen)
    with pytest.raises(ValueError, match="Discrete"):
        player.observe(replace(step, action=-1))


def test_masked_actions_are_never_played(tiny, ragged, play):
    agent = tiny(ragged()).learn(2)  # the env asserts it
    assert len(play(agent.agent(), ragged(), 20)) >= 20
    assert evaluate(agent, TrialSuite("ragged-v0", ragged, episodes=3, num_tasks=6)).mean > 0
    with pytest.raises(ValueError, match=r"act\(observation, info"):
        agent.agent().act(0)


def test_box_actions_are_remembered_as_in_training(play):
    env = gym.make("metarl/SemiCircle-v0", horizon=6)
    player = RL2(env, trial_episodes=2, tasks=2).learn(1).agent()
    last = play(player, env, 1)[-1]
    assert env.action_space.contains(last.action)
    np.testing.assert_allclose(
        player._player.actor._experience._actions[0], last.action / 0.1, atol=1e-6
    )


@pytest.mark.parametrize("name", ["rl2", "rl3"])
def test_the_command_trains_as_the_class_does(name, tmp_path):
    words = f"train {name} --trial-episodes 2 --tasks 4 --iterations 4 --out {tmp_path}"
    assert not main(words.split())
    agent = load(tmp_path)
    assert list(agent.metrics) == list(
        type(agent)(agent.source.env, config=agent.config).learn().metrics
    )
