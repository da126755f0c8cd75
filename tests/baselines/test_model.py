"""The prior, the posterior and the planners, each against a plain computation."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import linprog

from metarl_agents.baselines.planning import (
    LOOKAHEAD,
    Model,
    Plan,
    RollingPlan,
)
from metarl_agents.baselines.posterior import Posterior
from metarl_agents.baselines.prior import fit_prior
from metarl_envs import TabularDynamics
from metarl_envs.exact import optimal_q_values
from metarl_envs.families.distributions import GarnetMDP, GaussianBandit, GridWorld, TabularMDP
from metarl_envs.tasks.records import Tasks


@dataclass(frozen=True)
class Lopsided:
    """Every row favours state 0, and action 1 pays more, and more variably, than action 0."""

    weights: tuple = (4, 1, 1)

    def dynamics(self):
        return TabularDynamics(3, 2, horizon=4, reward_std=0.5)

    def sample(self, rng, count):
        return {
            "transitions": rng.dirichlet(self.weights, (count, 3, 2)),
            "rewards_mean": rng.normal([0, 3], [1, 2], (count, 3, 2)),
        }


@pytest.mark.parametrize("concentration", [0.3, 1.0])
def test_the_fitted_prior_of_tabular_mdp_is_the_true_one(concentration):
    prior = fit_prior(TabularMDP(concentration=concentration))
    np.testing.assert_allclose(prior.concentration * prior.transitions, concentration, rtol=0.02)
    np.testing.assert_allclose(prior.reward_mean, 1, rtol=0.02)
    np.testing.assert_allclose(prior.reward_variance, 1, rtol=0.02)
    assert np.ptp(prior.reward_mean) == np.ptp(prior.transitions) == 0


def test_the_prior_keeps_real_differences_between_entries():
    prior = fit_prior(Lopsided())
    weights = prior.concentration * prior.transitions
    np.testing.assert_allclose(weights, np.broadcast_to([4, 1, 1], (2, 3, 3)), rtol=0.1)
    np.testing.assert_allclose(prior.reward_mean[prior.groups], [[0] * 3, [3] * 3], atol=0.2)
    np.testing.assert_allclose(prior.reward_variance[prior.groups], [[1] * 3, [4] * 3], rtol=0.15)


def test_the_grids_moves_are_known_and_moves_onto_one_cell_share_a_reward():
    prior = fit_prior(GridWorld(size=3))
    assert prior.concentration is None
    cells = prior.transitions.argmax(axis=-1)
    for cell in range(1, 9):
        (group,) = set(prior.groups[cells == cell])
        assert (cells[prior.groups == group] == cell).all()


def test_sparse_rewards_of_a_large_mdp_are_not_tied_by_chance(monkeypatch):
    monkeypatch.setattr("metarl_agents.baselines.prior._MOST_ENTRIES", 1)
    monkeypatch.setattr("metarl_agents.baselines.prior._BATCH_ENTRIES", 1)
    assert len(fit_prior(GarnetMDP(num_states=21)).reward_mean) == 21 * 5


def test_a_distribution_with_a_list_for_a_field_has_a_prior():
    assert fit_prior(Lopsided([1, 1, 8])).transitions[..., 2] == pytest.approx(0.8, abs=0.02)


def test_a_distribution_too_large_to_draw_from_is_refused():
    with pytest.raises(ValueError, match="fits its prior to would hold"):
        fit_prior(TabularMDP(num_states=4096, num_actions=8))


def test_a_bandit_has_nothing_to_learn_about_transitions():
    assert fit_prior(GaussianBandit()).concentration is None


def experienced(distribution, tasks, rng, same_for_all=False):
    """A posterior after 30 arbitrary transitions, and those: (30, tasks) each."""
    prior = fit_prior(distribution)
    posterior = Posterior(prior, tasks, rng)
    shape = (30, 1 if same_for_all else tasks)
    history = (rng.integers(3, size=shape), rng.integers(2, size=shape))
    history += (rng.normal(size=shape), rng.integers(3, size=shape))
    history = [np.broadcast_to(part, (30, tasks)) for part in history]
    for step in zip(*history, strict=True):
        posterior.update(*step)
    return posterior, history


def conjugate(prior, history, task, action, state):
    """The Dirichlet's weights, and the reward mean's mean and variance."""
    states, actions, rewards, successors = (part[:, task] for part in history)
    here, group = (states == state) & (actions == action), prior.groups[action, state]
    weights = prior.concentration * prior.transitions[action, state]
    weights = weights + np.bincount(successors[here], minlength=3)
    variance = 1 / (1 / prior.reward_variance[group] + here.sum() / prior.noise_variance)
    mean = prior.reward_mean[group] / prior.reward_variance[group]
    return weights, variance * (mean + rewards[here].sum() / prior.noise_variance), variance


def test_incremental_updates_equal_the_conjugate_posterior(rng):
    posterior, history = experienced(Lopsided(), 4, rng)
    model = posterior.mean()
    for action, state, task in np.ndindex(2, 3, 4):
        weights, mean, _ = conjugate(posterior.prior, history, task, action, state)
        row = model.weights[action, state, :, task] * model.normaliser[action, state, task]
        np.testing.assert_allclose(row, weights / weights.sum(), rtol=1e-5)
        assert model.rewards[action, state, task] == pytest.approx(mean, abs=1e-3)


@pytest.mark.parametrize("distribution", [Lopsided(), TabularMDP(3, 2)])
def test_samples_have_the_posteriors_moments(distribution, rng):
    posterior, history = experienced(distribution, 20_000, rng, same_for_all=True)
    (model,) = posterior.samples(rng, 1)
    for action, state in np.ndindex(2, 3):
        weights, mean, variance = conjugate(posterior.prior, history, 0, action, state)
        rows = model.weights[action, state] * model.normaliser[action, state]
        share = weights / weights.sum()
        spread = share * (1 - share) / (weights.sum() + 1)
        np.testing.assert_allclose(rows.mean(axis=1), share, atol=0.005)
        np.testing.assert_allclose(rows.var(axis=1), spread, rtol=0.06)
        assert model.rewards[action, state].mean() == pytest.approx(mean, abs=0.02)
        assert model.rewards[action, state].var() == pytest.approx(variance, rel=0.05)


def believed(tasks: Tasks) -> Model:
    rewards = tasks.rewards_mean.T.astype(np.float32)
    weights = 4 * tasks.transitions.transpose(2, 1, 3, 0).astype(np.float32)
    return Model(rewards, weights, np.full_like(rewards, 0.25))


@pytest.mark.parametrize("steps", [5, 64, 65, 200])
def test_planning_equals_the_exact_solver(steps, rng):
    mdps, grids = TabularMDP(4, 3).sample(rng, 6), GridWorld(3).sample(rng, 6)
    shared = Model(grids.rewards_mean.T, grids.transitions[0].swapaxes(0, 1))
    for tasks, model in ((mdps, believed(mdps)), (grids, shared)):
        whole, rolling = Plan(model, steps), RollingPlan()
        for step, exact in enumerate(optimal_q_values(tasks, steps).transpose(1, 3, 2, 0)):
            for found in (
                whole.q_values(steps - step),
                rolling.q_values(model, np.full(6, steps - step)),
            ):
                np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-5)


def test_a_rolling_plan_gives_each_task_its_own_steps_left(rng):
    tasks, left = TabularMDP(4, 3).sample(rng, 5), np.array([1, 7, 20, 21, 50])
    exact = optimal_q_values(tasks, 50)[np.arange(5), 50 - left]
    np.testing.assert_allclose(RollingPlan().q_values(believed(tasks), left).T, exact, atol=1e-4)


def test_a_rolling_plan_follows_a_changed_model_and_is_exact_near_the_end(rng):
    before, after = (TabularMDP(4, 3).sample(rng, 6) for _ in range(2))
    rolling, exact = RollingPlan(), optimal_q_values(after, 99).transpose(1, 3, 2, 0)
    rolling.q_values(believed(before), np.full(6, 100))
    for left, q_values in zip(range(99, 0, -1), exact, strict=True):
        found = rolling.q_values(believed(after), np.full(6, left))
        np.testing.assert_allclose(found - found[0], q_values - q_values[0], atol=1e-3)
        if left <= LOOKAHEAD:
            np.testing.assert_allclose(found, q_values, atol=1e-4)


def test_planning_at_every_step_takes_a_bounded_number_of_sweeps_a_step(rng, monkeypatch):
    model, sweeps, expectation = believed(TabularMDP(2, 2).sample(rng, 1)), [], Model.expectation
    monkeypatch.setattr(Model, "expectation", lambda *a: sweeps.append(1) or expectation(*a))
    rolling = RollingPlan()
    for left in range(400, 0, -1):
        rolling.q_values(model, np.array([left]))
    assert 400 < len(sweeps) <= 400 * 2 * LOOKAHEAD  # planning it all each time takes 79,800


def test_optimistic_expectation_solves_the_linear_programme(rng):
    tasks = TabularMDP(4, 2).sample(rng, 3)
    radius = rng.uniform(0, 2.2, (2, 4, 3)).astype(np.float32)
    values = rng.normal(size=(4, 3)).astype(np.float32)
    values[1, 0] = values[2, 0]  # a tie
    found = replace(believed(tasks), radius=radius).expectation(values)
    for action, state, task in np.ndindex(found.shape):
        row, v = tasks.transitions[task, state, action], values[:, task]
        best = linprog(  # over the mass added to each state, then the mass taken from each
            np.r_[-v, v],
            A_ub=[np.ones(8)],
            b_ub=[radius[action, state, task]],
            A_eq=[np.repeat([1, -1], 4)],
            b_eq=[0],
            bounds=[(0, None)] * 4 + [(0, p) for p in row],
        )
        assert found[action, state, task] == pytest.approx(row @ v - best.fun, abs=1e-5)
