"""A variant is a subclass of the class that users call."""

import gymnasium as gym
import pytest
import torch
from torch import nn

from metarl_agents import RL2, evaluate, load, sweep
from metarl_agents.benchmark import TrialSuite

SMALL = {"trial_episodes": 2, "tasks": 6, "hidden_size": 8, "minibatches": 2, "iterations": 4}


def mdp():
    return gym.make("metarl/TabularMDP-v0", horizon=3)


@pytest.fixture
def variant(kind):
    class Predicting(kind):
        def extra_modules(self):
            return {"head": nn.Linear(self.state_size, 1)}

        def extra_loss(self, batch):
            errors = self.extras["head"](batch.states)[..., 0] - batch.rewards
            return errors[batch.alive].square().mean()

    return Predicting


def test_an_overridden_loss_is_the_one_that_is_descended(kind):
    class Shrinking(kind):
        def loss(self, batch):
            return self.policy.actor.weight.square().sum()

    agent = Shrinking(mdp(), learning_rate=1e-4, **SMALL)
    actor, embedding = agent.policy.actor.weight, agent.policy.embedding.weight
    before = actor.norm().item(), embedding.clone()
    agent.learn()
    assert actor.norm() < before[0]
    assert embedding.equal(before[1])


def test_an_extra_loss_trains_its_module_and_the_policy_and_resumes(kind, variant, tmp_path):
    first = variant(mdp(), **SMALL).extras["head"].weight
    whole = variant(mdp(), **SMALL).learn()
    assert not whole.extras["head"].weight.equal(first)

    class Idle(variant):
        def extra_loss(self, batch):
            return 0 * super().extra_loss(batch)

    assert (
        not Idle(mdp(), **SMALL)
        .learn()
        .policy.embedding.weight.equal(whole.policy.embedding.weight)
    )
    variant(mdp(), **SMALL).learn(2).save(tmp_path)
    resumed = load(tmp_path, algorithm=variant).learn()
    assert type(resumed) is variant
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    suite = TrialSuite("short-v0", mdp, episodes=2, num_tasks=5)
    assert evaluate(resumed, suite).mean == evaluate(whole, suite).mean


@pytest.mark.parametrize("kind", [RL2])
def test_a_variant_sweeps(variant, tmp_path):
    sweep(variant, tmp_path, seeds=[1], env=mdp(), workers=1, **SMALL)
    (run,) = (config.parent for config in tmp_path.rglob("config.json"))
    alone = variant(mdp(), seed=1, **SMALL).learn()
    assert list(load(run, algorithm=variant).metrics) == list(alone.metrics)


def test_an_extra_loss_gets_each_trial_beside_its_task_as_the_env_gave_it(kind, ragged):
    class Rich(ragged):
        pay = 7.0

    batches = []

    class Watching(kind):
        def extra_loss(self, batch):
            batches.append(batch)
            return 0.0

    agent = Watching(Rich, lanes=4, **SMALL | {"tasks": 12, "epochs": 1}).learn(1)
    assert sum(len(batch.tasks) for batch in batches) == 12
    for batch in batches:
        arms = torch.tensor([task["arm"] for task in batch.tasks])
        assert batch.rewards.equal(7.0 * ((batch.actions == arms) & batch.alive))
        assert batch.observations.sum(-1)[batch.alive].eq(1).all()
        assert batch.states.shape == (*batch.alive.shape, agent.state_size)


def test_the_reference_network_is_a_gru_that_reads_only_what_the_paper_gives_it():
    policy = RL2(mdp(), preset="reference", tasks=2, trial_episodes=1).learn(1).policy
    assert (type(policy.memory), policy.memory.hidden_size) == (nn.GRU, 256)
    inputs = [torch.rand(4, 1, size, requires_grad=True) for size in (10, 11, 3)]
    policy(inputs)[0].square().sum().backward()
    read = [part.grad.abs().sum((0, 1)).gt(0).tolist() for part in inputs]
    assert read == [[True] * 10, [True] * 6 + [False] * 5, [False, False, True]]
