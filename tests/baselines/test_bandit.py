from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

from metarl_agents.baselines import baseline
from metarl_agents.baselines.gittins import gittins_indices
from metarl_agents.benchmark import evaluate
from metarl_agents.interface import Step
from metarl_envs.exact.bandit import bayes_optimal_value
from metarl_envs.families.distributions import BernoulliBandit


@pytest.mark.parametrize(("arms", "value"), [(5, 6.659988), (10, 6.713951), (50, 6.713951)])
def test_bayes_optimal_value_of_ten_pulls(arms, value):
    assert bayes_optimal_value(arms, 10) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(("arms", "pulls"), [(1, 4), (2, 2), (2, 5), (3, 4), (5, 3), (3, 0)])
def test_bayes_optimal_value_equals_a_search_over_whole_histories(arms, pulls):
    def value(history):
        if len(history) == pulls:
            return 0
        options = []
        for arm in range(arms):
            rewards = [reward for pulled, reward in history if pulled == arm]
            p = Fraction(sum(rewards) + 1, len(rewards) + 2)
            won, lost = value([*history, (arm, 1)]), value([*history, (arm, 0)])
            options.append(p * (1 + won) + (1 - p) * lost)
        return max(options)

    assert bayes_optimal_value(arms, pulls) == pytest.approx(float(value([])))


def test_bayes_optimal_value_refuses_what_it_cannot_solve():
    with pytest.raises(ValueError, match=r"pulls .* 0 to 16, got 100"):
        bayes_optimal_value(5, 100)


@pytest.mark.parametrize(("pulls", "successes"), [(0, 0), (1, 1), (1, 0), (7, 5), (19, 19)])
def test_gittins_index_is_the_rate_at_which_retiring_breaks_even(pulls, successes):
    discount = 0.9

    def gain_over_retiring(rate):
        @cache
        def playing(n, s):
            p = (s + 1) / (n + 2)
            if n == 80:
                return p / (1 - discount)
            won, lost = (max(playing(n + 1, s + r), rate / (1 - discount)) for r in (1, 0))
            return p + discount * (p * won + (1 - p) * lost)

        return playing(pulls, successes) - rate / (1 - discount)

    index = optimize.brentq(gain_over_retiring, 0, 1, xtol=1e-5)
    assert gittins_indices(20, 10.0)[pulls, successes] == pytest.approx(index, abs=1e-3)


def taught(agent, tasks, outcomes):
    """The agent after each (arm, reward), on every task."""
    for arm, reward in outcomes:
        agent.observe(Step(None, np.full(tasks, arm), np.full(tasks, float(reward)), None, True))
    return agent


def shares(agent, arms):
    actions = agent.act(None)
    return np.bincount(actions, minlength=arms) / len(actions)


def test_thompson_pulls_an_arm_as_often_as_it_is_the_best(make_spec, rng):
    agent = baseline("thompson")(make_spec(BernoulliBandit(2), 10, 20_000), rng)
    taught(agent, 20_000, [(0, 1), (0, 1), (0, 0), (1, 0)])
    chance = stats.beta(3, 2).expect(stats.beta(1, 2).cdf)
    assert shares(agent, 2)[0] == pytest.approx(chance, abs=0.01)


def test_optimistic_thompson_keeps_each_arms_likeliest_sample(make_spec, rng):
    factory = baseline("optimistic-thompson", samples=5)
    agent = factory(make_spec(BernoulliBandit(2), 10, 20_000), rng)
    taught(agent, 20_000, [(0, 1), (0, 0), (0, 0), (1, 1), (1, 0)])
    kept = []
    for posterior in (stats.beta(2, 3), stats.beta(2, 2)):
        draws = posterior.rvs((20_000, 5), random_state=rng)
        kept.append(draws[np.arange(20_000), posterior.pdf(draws).argmax(axis=1)])
    assert shares(agent, 2)[0] == pytest.approx(np.mean(kept[0] > kept[1]), abs=0.015)


def test_ucb1_turns_to_the_untried_arm_at_the_scale_its_formula_gives(make_spec, rng):
    width = np.sqrt(2 * np.log(5)) * (2**-0.5 - 6**-0.5)
    turning_point = (4 / 6 - 1 / 2) / width
    for factor, arm in ((0.98, 0), (1.02, 1)):
        factory = baseline("ucb1", scale=factor * turning_point)
        agent = factory(make_spec(BernoulliBandit(2), 10, 8), rng)
        assert shares(taught(agent, 8, [(0, 1)] * 3 + [(0, 0)]), 2)[arm] == 1


def test_bayes_index_explores_only_while_there_is_time(make_spec, rng):
    for pulls, arm in ((6, 0), (200, 1)):
        agent = baseline("bayes-index")(make_spec(BernoulliBandit(2), pulls, 8), rng)
        assert shares(taught(agent, 8, [(0, 1)] * 3 + [(0, 0)] * 2), 2)[arm] == 1


def test_ties_are_broken_evenly_and_epsilon_spreads_evenly(make_spec, rng):
    spec = make_spec(BernoulliBandit(4), 10, 20_000)
    np.testing.assert_allclose(shares(baseline("greedy")(spec, rng), 4), 0.25, atol=0.01)
    agent = taught(baseline("epsilon-greedy", epsilon=0.4)(spec, rng), 20_000, [(2, 1)])
    np.testing.assert_allclose(shares(agent, 4), [0.1, 0.1, 0.7, 0.1], atol=0.01)


@pytest.mark.parametrize("arms", [5, 10, 50])
def test_bayes_index_is_bayes_optimal_within_sampling_error_on_ten_pulls(arms):
    low, high = evaluate("bayes-index", f"bandit-k{arms}-n10-v0").ci95
    assert low < bayes_optimal_value(arms, 10) < high


@pytest.mark.parametrize(("name", "paper"), [("thompson", 76.7), ("gittins", 82.8)])
def test_agrees_with_the_paper_on_100_pulls_of_10_arms(name, paper):
    result = evaluate(name, "bandit-k10-n100-v0")
    assert abs(result.mean - paper) < 1.96 * result.totals.std() * (1 / 1000 + 1 / 4000) ** 0.5


def test_a_trial_too_long_for_index_tables_is_refused(make_spec, rng):
    with pytest.raises(ValueError, match="1 to 2,000, got 100000"):
        baseline("gittins")(make_spec(BernoulliBandit(), 100_000, 1), rng)
