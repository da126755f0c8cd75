"""Random MDPs and bandits."""

from dataclasses import dataclass

import numpy as np

from metarl_envs.checks import real, whole
from metarl_envs.families.tabular.bayes import MAX_PULLS, bayes_optimal_value
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.limits import MAX_ACTIONS
from metarl_envs.streams import frozen_samplers
from metarl_envs.tasks.records import Floats, Tasks


def _dirichlet(rng: np.random.RandomState, concentration: float, shape: tuple[int, ...]) -> Floats:
    if concentration == 1:
        weights = rng.standard_exponential(shape)  # the numbers that `standard_gamma` would give
    elif concentration > 1:
        weights = rng.standard_gamma(concentration, shape)
    else:
        # Gamma(a) = Gamma(a + 1) U^(1/a), in logarithms: small a underflows whole rows otherwise.
        logs = np.log(rng.standard_gamma(concentration + 1, shape))
        logs -= rng.standard_exponential(shape) / concentration
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    weights /= np.einsum("...s->...", weights)[..., None]
    return weights


def _subsets(rng: np.random.RandomState, shape: tuple[int, ...], size: int) -> np.ndarray:
    """Indices of `size` distinct places along the last axis, uniformly at random."""
    return rng.random_sample(shape).argsort(axis=-1)[..., :size]


@dataclass(frozen=True)
class TabularMDP:
    """Transitions ~ Dirichlet(concentration), reward means ~ N(1, 1) (Duan et al., 2016)."""

    num_states: int = 10
    num_actions: int = 5
    horizon: int = 10
    reward_std: float = 1.0
    concentration: float = 1.0

    def dynamics(self) -> TabularDynamics:
        real("concentration", self.concentration, 1e-6, 1e9)
        return TabularDynamics(self.num_states, self.num_actions, self.horizon, self.reward_std)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        frozen, pairs = frozen_samplers(rng), (count, self.num_states, self.num_actions)
        transitions = _dirichlet(frozen, self.concentration, (*pairs, self.num_states))
        return Tasks({"transitions": transitions, "rewards_mean": frozen.normal(1.0, 1.0, pairs)})


@dataclass(frozen=True)
class _Bandit:
    num_arms: int = 5

    def __post_init__(self) -> None:
        whole("num_arms", self.num_arms, 1, MAX_ACTIONS)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        means = frozen_samplers(rng).random_sample((count, 1, self.num_arms))
        return Tasks({"transitions": np.ones((*means.shape, 1)), "rewards_mean": means})


@dataclass(frozen=True)
class BernoulliBandit(_Bandit):
    """Arm means ~ U[0, 1]; a pull pays 1 with that probability."""

    def dynamics(self) -> TabularDynamics:
        return TabularDynamics(1, self.num_arms, horizon=1, bernoulli=True)

    def bayes_optimal_value(self, episodes: int) -> float | None:
        return bayes_optimal_value(self.num_arms, episodes) if episodes <= MAX_PULLS else None


@dataclass(frozen=True)
class GaussianBandit(_Bandit):
    """Arm means ~ U[0, 1]; a pull pays its mean plus normal noise."""

    reward_std: float = 1.0

    def dynamics(self) -> TabularDynamics:
        return TabularDynamics(1, self.num_arms, horizon=1, reward_std=self.reward_std)


@dataclass(frozen=True)
class GarnetMDP:
    """Few successors for each state-action pair, and few pairs that pay: planning matters."""

    num_states: int = 10
    num_actions: int = 5
    horizon: int = 10
    reward_std: float = 0.1
    branching: int = 2
    reward_density: float = 0.1

    def dynamics(self) -> TabularDynamics:
        dynamics = TabularDynamics(self.num_states, self.num_actions, self.horizon, self.reward_std)
        # The default of 2 must serve a single state too.
        whole("branching", self.branching, 1, max(2, self.num_states))
        real("reward_density", self.reward_density, 0, 1)
        return dynamics

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        frozen, pairs = frozen_samplers(rng), (count, self.num_states, self.num_actions)
        transitions = np.zeros((*pairs, self.num_states))
        successors = _subsets(frozen, transitions.shape, self.branching)
        np.put_along_axis(transitions, successors, _dirichlet(frozen, 1.0, successors.shape), -1)
        rewards = np.zeros((count, self.num_states * self.num_actions))
        paying = max(1, round(self.reward_density * rewards.shape[1]))
        np.put_along_axis(rewards, _subsets(frozen, rewards.shape, paying), 1.0, -1)
        return Tasks({"transitions": transitions, "rewards_mean": rewards.reshape(pairs)})
