"""The most that any agent can expect from a Bernoulli bandit whose arm means are uniform."""

from __future__ import annotations

from functools import cache

from metarl_envs.checks import whole

MAX_PULLS = 16
"""The number of beliefs grows steeply with the pulls; 16 take about a second."""

_Belief = tuple[tuple[int, int], ...]


def bayes_optimal_value(num_arms: int, pulls: int) -> float:
    """The expected total reward of the Bayes-optimal policy, by backward induction on beliefs.

    A belief is the (successes, failures) of every arm. Arms are exchangeable, so sorting them
    merges equal beliefs, and arms beyond the number of pulls add nothing.
    """
    num_arms = whole("num_arms", num_arms, 1)
    pulls = whole("pulls", pulls, 0, MAX_PULLS)

    @cache
    def value(belief: _Belief, left: int) -> float:
        best = 0.0
        for successes, failures in set(belief):
            total = mean = (successes + 1) / (successes + failures + 2)
            if left > 1:
                others = list(belief)
                others.remove((successes, failures))
                won = tuple(sorted([*others, (successes + 1, failures)]))
                lost = tuple(sorted([*others, (successes, failures + 1)]))
                total += mean * value(won, left - 1) + (1 - mean) * value(lost, left - 1)
            best = max(best, total)
        return best

    return value(((0, 0),) * min(num_arms, pulls), pulls)
