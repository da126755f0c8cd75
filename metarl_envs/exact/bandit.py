"""The Bayes-optimal value of a Bernoulli bandit, which needs no env."""

from metarl_envs.families.tabular.bayes import MAX_PULLS, bayes_optimal_value

__all__ = ["MAX_PULLS", "bayes_optimal_value"]
