"""Baselines on hidden places, on episodes that end early, and under a shifted prior."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from metarl_agents.baselines import baseline, fitting
from metarl_agents.baselines.prior import fit_prior
from metarl_agents.interface import Spec, Step
from metarl_envs import DISTRIBUTIONS, TabularDynamics, register_distribution
from metarl_envs.families.grid.distributions import DarkRoom, VariBADGrid
from metarl_envs.families.reading import read_tasks

PLANNERS = ["greedy", "epsilon-greedy", "psrl", "opsrl", "ucrl2", "beb", "bayes-index"]


def returns(name, env_id, tasks, episodes, prior=None, **arguments):
    """(tasks, episodes), by a plain loop over the vector env."""
    env = gym.make(env_id, **arguments).unwrapped
    tasks = env.sample_tasks(tasks, seed=0) if isinstance(tasks, int) else tasks
    tasks = read_tasks(env.dynamics, tasks)
    envs = gym.make_vec(env_id, len(tasks), autoreset_mode=AutoresetMode.SAME_STEP, **arguments)
    envs.set_tasks(tasks)
    sizes = env.horizon, episodes, len(tasks)
    spec = Spec(env.observation_space, env.action_space, *sizes, "", prior or env.distribution)
    agent = baseline(name)(spec, np.random.default_rng(0), *[tasks] * (name == "oracle"))
    seen, episode = envs.reset(seed=0)[0], np.zeros(len(tasks), int)
    found = np.zeros((len(tasks), episodes + 1))
    while episode.min() < episodes:
        actions = agent.act(seen)
        following, rewards, done, _, info = envs.step(actions)
        arrived = np.where(done[:, None], info["final_obs"], following) if done.any() else following
        agent.observe(Step(seen, actions, rewards, arrived, done))
        found[np.arange(len(tasks)), episode] += rewards
        seen, episode = following, np.minimum(episode + done, episodes)
    return found[:, :episodes], env.optimal_values(tasks)


@pytest.mark.parametrize("family", ["VariBADGrid", "DarkRoom", "KeyToDoor", "SemiCircle"])
def test_the_oracle_is_optimal_and_posterior_sampling_becomes_so(family):
    found, optimal = returns("oracle", f"metarl/{family}-v0", 30, 2)
    np.testing.assert_allclose(found, np.c_[optimal, optimal], atol=1e-5)
    found, _ = returns("posterior-sampling", f"metarl/{family}-v0", 30, 16)
    assert found[:, 0].mean() < 0.7 * optimal.mean()
    assert found[:, -1].mean() > 0.97 * optimal.mean()


def test_bayes_optimal_earns_the_exact_value_over_all_goals():
    goals = {"goal_cell": VariBADGrid().goal_cells()}
    found, _ = returns("bayes-optimal", "metarl/VariBADGrid-v0", goals, 4)
    assert found.sum(axis=1).mean() == pytest.approx(521 / 14)


def test_bayes_optimal_finds_a_goal_that_its_prior_rules_out():
    found, optimal = returns("bayes-optimal", "metarl/VariBADGrid-v0", {"goal_cell": [1, 5, 6]}, 5)
    np.testing.assert_allclose(found[:, -1], optimal, atol=1e-5)


@dataclass(frozen=True)
class OneCorner(DarkRoom):
    def sample(self, rng, count, split=None):
        return {"goal_cell": np.zeros(count)}


@pytest.mark.parametrize("name", ["posterior-sampling", "greedy"])
def test_a_baseline_believes_the_prior_that_it_is_given(name):
    goals = {"goal_cell": [0, 24]}
    found, optimal = returns(
        name, "metarl/DarkRoom-v0", goals, 1, OneCorner(5, 8), size=5, horizon=8
    )
    assert found[:, 0].tolist() == [optimal[0], 0]


@dataclass(frozen=True)
class Ledge:
    """In each state one action moves on and pays 1; the others end the episode, and one pays 2."""

    def dynamics(self):
        return TabularDynamics(3, 3, horizon=25)

    def sample(self, rng, count):
        roles = rng.permuted(np.broadcast_to(np.arange(3), (count, 3, 3)), axis=-1)
        return {
            "transitions": np.broadcast_to(np.eye(3)[[1, 2, 0], None], (count, 3, 3, 3)),
            "rewards_mean": roles.astype(float),
            "terminal": np.broadcast_to((roles != 1)[..., None], (count, 3, 3, 3)).astype(float),
        }


@pytest.fixture
def ledge():
    register_distribution(env_id := "test-baselines/Ledge-v0", Ledge)
    yield env_id
    del DISTRIBUTIONS[env_id], gym.registry[env_id]


def test_the_prior_has_the_chance_that_an_episode_ends():
    np.testing.assert_allclose(fit_prior(Ledge()).transitions[..., 3], 2 / 3, atol=0.05)


@pytest.mark.parametrize("name", ["oracle", "psrl", "opsrl", "beb", "bayes-index"])
def test_planners_learn_not_to_end_an_episode_until_its_last_step(name, ledge):
    found, optimal = returns(name, ledge, 20, 20)
    assert (optimal == 26).all()
    assert (found[:, -5:] == 26).mean() > 0.9  # taking the 2 at once earns 2; never taking it, 25


def test_what_fits_is_told_from_what_an_env_declares():
    def names(env_id, **arguments):
        return fitting(gym.make(f"metarl/{env_id}-v0", **arguments).unwrapped)

    searching = ["random", "oracle", "posterior-sampling"]
    assert names("KeyToDoor") == searching
    assert names("SemiCircle") == ["random", "still", "oracle", "posterior-sampling"]
    assert set(names("VariBADGrid")) == {*searching, *PLANNERS, "bayes-optimal"}
    assert set(names("DarkRoom")) == set(names("VariBADGrid", size=9)) == {*searching, *PLANNERS}
    wrapped = gym.wrappers.TransformReward(gym.make("metarl/TabularMDP-v0"), lambda r: -r)
    assert fitting(wrapped) == fitting(gym.make("CartPole-v1").unwrapped) == ["random"]


def test_a_baseline_tells_every_setting_that_it_plays_with():
    env = gym.make("metarl/TabularMDP-v0").unwrapped
    assert baseline("opsrl").settings_on(env) == {"samples": 6, "prior_mean": None}
    assert baseline("opsrl", samples=3).settings_on(env, "mdp-10-v0") == {
        "samples": 3,
        "prior_mean": 0,
    }
    assert baseline("greedy").settings_on(env, "mdp-10-v0") == {}
