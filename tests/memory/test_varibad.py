"""VariBAD's rule against a plain loop, and that it learns."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from metarl_agents import VariBAD, evaluate
from metarl_agents.benchmark import TrialSuite
from metarl_agents.interface import Step


def first_batch(agent, monkeypatch):
    batches = []
    monkeypatch.setattr(agent.ppo, "step", lambda loss, given, rate: batches.extend(given))
    agent.learn(1)
    return batches[0]


def test_every_belief_is_asked_for_every_reward_of_its_trial(ragged, monkeypatch):
    agent = VariBAD(ragged, trial_episodes=3, tasks=3, minibatches=1, hidden_size=8, belief_size=2)
    batch, policy = first_batch(agent, monkeypatch), agent.policy
    states = policy(batch.inputs)[1]
    noise = torch.randn(*batch.alive.shape, 2, generator=torch.Generator().manual_seed(0))
    agent.rng = type("Fixed", (), {"standard_normal": lambda *_: noise.numpy()})()
    steps, rewards = policy.transitions(batch.inputs)
    terms = []
    for trial, length in enumerate(batch.alive.sum(0).tolist()):
        prior = Normal(torch.zeros(2), torch.ones(2))
        for now in range(length):
            belief = Normal(states[now, trial, 8:10], states[now, trial, 10:].exp())
            task = policy.decode_task(belief.mean + belief.stddev * noise[now, trial])
            errors = [task @ steps[k, trial] - rewards[k, trial] for k in range(length - 1)]
            terms.append(sum(e**2 for e in errors) + 0.1 * kl_divergence(belief, prior).sum())
            prior = belief
    assert not batch.alive.all()
    assert rewards[batch.alive[1:]].gt(0).equal(batch.rewards[:-1][batch.alive[1:]].gt(0))
    expected = torch.stack(terms).mean() / len(states)
    torch.testing.assert_close(agent.belief_loss(batch, states), expected)


def test_only_the_elbo_trains_the_belief(arms, monkeypatch):
    agent = VariBAD(arms, trial_episodes=3, tasks=8)
    batch, policy = first_batch(agent, monkeypatch), agent.policy
    parts = [policy.memory.weight_ih_l0, policy.belief.weight, policy.hidden[0].weight]

    def reached(loss):
        return [bool(g.any()) for g in torch.autograd.grad(loss, parts, materialize_grads=True)]

    assert reached(agent.belief_loss(batch, policy(batch.inputs)[1])) == [True, True, False]
    monkeypatch.setattr(agent, "belief_loss", lambda *_: 0.0)
    assert reached(agent.loss(batch)) == [False, False, True]


def test_it_finds_the_arm_that_pays_and_its_belief_recalls_what_each_paid(arms):
    agent = VariBAD(arms, trial_episodes=4, tasks=48, iterations=50).learn()
    assert agent.metrics[-1]["last_episode_return"] > 0.8  # without a belief, 1/3
    played = evaluate(agent, TrialSuite("arms-v0", arms, episodes=4, num_tasks=60), record="states")
    played, seen = played.trajectories, np.ones((3, 1), np.float32)
    pulls = Step(seen, np.arange(3), None, seen, np.ones(3, bool))
    first, last = (agent.expected_rewards(played.states[:, step], pulls) for step in (0, -1))
    assert np.ptp(first) < 0.2
    tried = np.take_along_axis(last, played.actions[:, :-1], axis=1)
    for paid in (0, 1):
        assert tried[played.rewards[:, :-1] == paid].mean() == pytest.approx(paid, abs=0.25)
    with pytest.raises(ValueError, match="states must be"):
        agent.expected_rewards(played.states, pulls)
