import itertools
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metarl_envs import SwitchRules, exact


def small_tasks(states, actions, seed, count=2):
    env = gym.make("metarl/TabularMDP-v0", num_states=states, num_actions=actions)
    return env.sample_tasks(count, seed=seed)


def over_all_paths(task, policy, state=0):
    """The expected return of `policy` (steps, states, actions), path by path."""
    if not len(policy):
        return 0
    later = [over_all_paths(task, policy[1:], after) for after in range(len(task.transitions))]
    return policy[0, state] @ (task.rewards_mean[state] + task.transitions[state] @ later)


@given(st.integers(1, 2), st.integers(1, 2), st.integers(1, 3), st.integers(0, 1000))
def test_the_optimum_is_the_best_of_all_deterministic_policies(states, actions, horizon, seed):
    tasks = small_tasks(states, actions, seed)
    plans = itertools.product(range(actions), repeat=horizon * states)
    policies = [np.eye(actions)[np.reshape(plan, (horizon, states))] for plan in plans]
    best = [max(over_all_paths(task, policy) for policy in policies) for task in tasks]
    assert exact.optimal_values(tasks, horizon) == pytest.approx(best)
    greedy = np.eye(actions)[exact.optimal_q_values(tasks, horizon).argmax(axis=-1)]
    assert exact.policy_values(tasks, greedy, horizon) == pytest.approx(best)


@given(st.sampled_from([(3,), (2, 3), (2, 4, 3)]), st.integers(0, 1000))
def test_policy_values_equal_the_sum_over_paths(shape, seed):
    tasks = small_tasks(3, 2, seed)
    policy = np.random.default_rng(seed).dirichlet([1, 1], shape)
    full = np.broadcast_to(policy[:, None] if policy.ndim == 3 else policy, (2, 4, 3, 2))
    expected = [over_all_paths(*pair) for pair in zip(tasks, full, strict=True)]
    assert exact.policy_values(tasks, policy, 4) == pytest.approx(expected)


def test_mdp_yardsticks_have_their_known_means_and_do_not_depend_on_batching():
    tasks = small_tasks(10, 5, seed=0, count=4000)
    optimal = exact.optimal_values(tasks, 10)
    assert optimal.mean() == pytest.approx(21.83, abs=0.12)
    assert exact.uniform_values(tasks, 10).mean() == pytest.approx(10, abs=0.08)
    assert exact.optimal_values(tasks[-1], 10) == pytest.approx(optimal[-1])


@pytest.mark.parametrize(
    ("policy", "message"),
    [(np.ones((2, 3)), "must have shape"), (np.ones((3, 2)), "sums to 2"), ([[2, -1]] * 3, "-1")],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(ValueError, match=message):
        exact.policy_values(small_tasks(3, 2, 0), policy, 4)


def test_the_navigation_optimum_on_worked_cases():
    values = exact.optimal_values({"goal": [[0.35, 0], [0.2, -0.3], [0, 0]]}, 100)
    assert values == pytest.approx([-0.45, -(0.05**0.5) - 0.1, 0])


class Arbitrary:
    """A team whose action is an arbitrary function of the prisoner and its whole history."""

    def __init__(self, rules, seed):
        rng = np.random.default_rng(seed)
        self.table = 2 * rng.integers(rules.num_messages, size=1009) + (rng.random(1009) < 0.25)

    def start(self, prisoner):
        return np.array([prisoner + 1])

    def respond(self, prisoner, memory, observations):
        code = (observations * 60).round().astype(int) @ np.arange(1, observations.shape[1] + 1)
        memory = (memory * 31 + code) % 1009
        return self.table[memory], memory


class LastDay:
    def __init__(self, rules):
        self.days = rules.days

    def start(self, prisoner):
        return np.zeros(1, int)

    def respond(self, prisoner, memory, observations):
        return (memory + 1 == self.days).astype(int), memory + 1


def plain_game(team, rules, visits):
    """The reward and the days played, with the rules written out afresh."""
    memories, switch = [team.start(p) for p in range(rules.num_agents)], 0
    for day, occupant in enumerate(visits):
        for p in range(rules.num_agents):
            seen = np.array([1, *np.eye(rules.num_messages)[switch]]) * (p == occupant)
            if rules.self_knowledge:
                seen = [*seen, *np.eye(rules.num_agents)[p], day / rules.days, p in visits[:day]]
            (action,), memories[p] = team.respond(p, memories[p], np.float32([seen]))
            if p == occupant:
                chosen = action
        switch, tells = divmod(chosen, 2)
        if tells:
            return 1 if len(set(visits[: day + 1])) == rules.num_agents else -1, day + 1
    return 0, rules.days


@given(st.integers(2, 3), st.integers(0, 2), st.integers(1, 4), st.booleans(), st.integers(0, 999))
def test_a_teams_value_equals_playing_every_sequence(count, bits, days, knows, seed):
    rules = SwitchRules(count, bits, days, knows)
    team = Arbitrary(rules, seed)
    sequences = list(itertools.product(range(count), repeat=days))
    games = [plain_game(team, rules, visits) for visits in sequences]
    rewards = [reward for reward, _ in games]
    assert exact.team_value(team, rules).exact == Fraction(sum(rewards), len(sequences))
    assert exact.play(team, rules, sequences).tolist() == rewards
    lost = {
        visits[:length]
        for visits, (reward, length) in zip(sequences, games, strict=True)
        if reward < 0 or (reward == 0 and len(set(visits)) == count)
    }
    assert set(exact.losing_visits(team, rules, limit=100)) == lost
    winnable = sum(len(set(visits)) == count for visits in sequences)
    assert exact.oracle_value(rules) == Fraction(winnable, len(sequences))


@pytest.mark.parametrize(("count", "winnable"), [(3, 540), (4, 818_520)])
def test_the_oracle_and_the_last_day_team_have_their_known_values(count, winnable):
    rules = SwitchRules(count)
    oracle = Fraction(winnable, count**rules.days)
    assert exact.oracle_value(rules) == oracle
    assert exact.team_value(LastDay(rules), rules).exact == 2 * oracle - 1


@pytest.mark.parametrize("count", [5, 12])
def test_large_riddles_are_sampled_with_an_interval(count):
    rules = SwitchRules(count)
    value = exact.team_value(LastDay(rules), rules, samples=20_000)
    truth = float(2 * exact.oracle_value(rules) - 1)
    assert value.exact is None
    assert value.ci95[0] < truth < value.ci95[1]
    assert value.ci95[1] - value.mean == pytest.approx(
        1.96 * ((1 - truth**2) / 20_000) ** 0.5, 0.02
    )


def test_an_illegal_action_names_the_prisoner_and_the_day():
    with pytest.raises(ValueError, match="prisoner_0 on day 1"):
        exact.team_value(Arbitrary(SwitchRules(message_bits=8), 0), SwitchRules())


def test_visitors_are_listed_when_their_mask_takes_64_bits():
    rules = SwitchRules(num_agents=40, max_cycles=2)
    assert exact.losing_visits(LastDay(rules), rules, limit=2) == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: exact.optimal_values({"goal": [0.1, 0.2, 0.3, 0.4]}, 5), "got 4 coordinates"),
        (lambda: exact.optimal_q_values({"goal": [0, 0]}, 5), "needs tabular tasks"),
        (lambda: exact.uniform_values({"goal": [0, 0]}, 5), "needs tabular tasks"),
        (lambda: exact.losing_visits(None, SwitchRules(), limit=-1), "limit must be"),
    ],
)
def test_a_question_without_an_answer_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
