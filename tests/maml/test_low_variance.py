"""Both estimators' expected values against the exact meta-gradient of a tiny MDP.

Every trajectory is enumerated and weighed by its probability, so nothing here is sampled.
"""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch

from metarl_agents import MAML, CategoricalMLPPolicy, ProMP
from metarl_agents.maml.batches import Batch

STEP_SIZE = 1.0
STATES = torch.eye(2, dtype=torch.float64)


class TinyMDP:
    def __init__(self, horizon, seed, actions_move=True):
        rng = np.random.default_rng(seed)
        moves = rng.dirichlet([1, 1], (2, 2 if actions_move else 1))
        self.transitions = torch.from_numpy(moves).expand(2, 2, 2)
        self.rewards = torch.from_numpy(rng.normal(size=(2, 2)))
        self.horizon = horizon
        self.policy = CategoricalMLPPolicy(2, 2, (3,), torch.tanh, seed=seed).double()

    def value(self, params):
        """By dynamic programming, differentiably."""
        probs, values = self.policy(STATES, params).probs, torch.zeros(2, dtype=torch.float64)
        for _ in range(self.horizon):
            values = (probs * (self.rewards + self.transitions @ values)).sum(-1)
        return values[0]

    def gradient(self, value):
        parts = torch.autograd.grad(value, list(self.policy.parameters()))
        return torch.cat([part.ravel() for part in parts])

    def expected_batch(self, network, policies):
        """The limit of a batch of many episodes, with the reward to go as the advantage."""
        probs = network.run(policies, STATES).log_probs.exp().view(2, 2)
        weights = torch.zeros(2, 2, dtype=torch.float64)
        for path in product(product(range(2), range(2)), repeat=self.horizon):
            chance, arrival = 1.0, STATES[0]
            for state, action in path:
                chance = chance * arrival[state] * probs[state, action]
                arrival = self.transitions[state, action]
            for step, pair in enumerate(path):
                weights[pair] += chance * sum(self.rewards[later] for later in path[step:])
        pairs, weights = torch.arange(4).view(1, 4, 1), weights.view(1, 4)
        return Batch(
            network,
            policies,
            STATES,
            None,
            torch.ones(1, 2),
            pairs,
            weights,
            weights,
            0 * weights,
            0.0,
            0.0,
        )

    def relative_error(self, estimator):
        """From the exact ∇ V(θ + α ∇V(θ))."""
        env = gym.make("metarl_envs:metarl/TabularMDP-v0", num_states=2, num_actions=2)
        kind = {"maml": MAML, "lvc": ProMP}[estimator]
        agent = kind(env, config=kind.Config(inner_step_size=STEP_SIZE), policy=self.policy)
        before = self.expected_batch(agent.meta.network, agent.initial_policies(1))
        after = self.expected_batch(agent.meta.network, agent.adapted(before, 0))
        term = agent.replay([before, after])[-1].surrogate(1.0)
        adapted = self.policy.update_params(-self.value(None), step_size=STEP_SIZE)
        exact = self.gradient(self.value(adapted))
        return float((self.gradient(term.objective()) - exact).norm() / exact.norm())


@pytest.mark.parametrize("seed", range(3))
def test_lvc_is_exact_for_one_step_episodes_and_the_plain_estimator_is_not(seed):
    mdp = TinyMDP(1, seed)
    assert mdp.relative_error("lvc") < 1e-10
    assert mdp.relative_error("maml") > 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_lvc_is_exact_when_actions_do_not_decide_later_states(seed):
    """The one term that it drops pairs an action with the choice of a later one."""
    mdp = TinyMDP(3, seed, actions_move=False)
    assert mdp.relative_error("lvc") < 1e-10
    assert mdp.relative_error("maml") > 1e-3


def test_lvc_is_the_closer_on_general_mdps():
    mdps = [TinyMDP(3, seed) for seed in range(10)]
    low_variance, plain = (
        np.mean([m.relative_error(name) for m in mdps]) for name in ("lvc", "maml")
    )
    assert 1e-6 < low_variance < plain / 3
