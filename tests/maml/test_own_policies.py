"""Any torch module as the policy, and the rule that defines each variant."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import (
    Bernoulli,
    Categorical,
    Independent,
    Normal,
    TanhTransform,
    TransformedDistribution,
)

from metarl_agents import ANIL, MAML, CategoricalMLPPolicy, load
from metarl_agents.maml.network import CONTEXT
from metarl_agents.rl.modules import last_layer

MDP = "metarl_envs:metarl/TabularMDP-v0"
STATES = torch.eye(10)
SMALL = {"tasks": 6, "episodes": 10}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


class Mine(nn.Module):
    def __init__(self, inputs=10, outputs=5, between=F.gelu, head=None):
        super().__init__()
        self.body, self.norm, self.head = (
            nn.Linear(inputs, 24),
            nn.LayerNorm(24),
            nn.Linear(24, outputs),
        )
        self.between, self.finish = between, head

    def forward(self, observations):
        outputs = self.head(self.between(self.norm(self.body(observations))))
        return self.finish(outputs) if self.finish else Categorical(logits=outputs)


def changed(policy, before):
    return {name for name, value in policy.state_dict().items() if not value.equal(before[name])}


def adapted_names(agent):
    policies = agent.adapt(agent.envs.source.env)._batch.actor.policies
    return {n for n in policies.shared if not policies.per_task(n)[0].equal(policies.shared[n])}


def test_the_given_module_is_trained_and_its_frozen_layers_stay(make_agent, algorithm):
    context = {"context_size": 3} if algorithm == "cavia" else {}
    policy = Mine(10 + 3 * len(context))
    policy.norm.requires_grad_(False)
    before = copy.deepcopy(policy.state_dict())
    agent = make_agent(algorithm=algorithm, policy=policy, trained=2, **context, **SMALL)
    assert agent.policy is policy
    assert changed(policy, before) == {"body.weight", "body.bias", "head.weight", "head.bias"}
    assert not any(name.startswith("norm") for name in adapted_names(agent))


def test_freezing_and_thawing_the_built_in_network_take_effect_at_any_time(make_agent, algorithm):
    agent = make_agent(algorithm=algorithm, trained=1, **SMALL)
    for learning in (False, True):
        agent.policy.layer1.requires_grad_(learning)
        before = copy.deepcopy(agent.policy.state_dict())
        agent.learn(1)
        assert ("layer1.weight" in changed(agent.policy, before)) == learning
        assert learning or "layer1.weight" not in adapted_names(agent)


def test_an_assigned_policy_is_trained_saved_and_needed_to_load(tmp_path):
    maml, policy = MAML(gym.make(MDP), **SMALL).learn(1), Mine()
    before = copy.deepcopy(policy.state_dict())
    maml.policy = policy
    maml.learn(1).save(tmp_path / "run")
    assert len(changed(policy, before)) == 6
    with pytest.raises((TypeError, ValueError), match="policy="):
        load(tmp_path / "run")
    assert load(tmp_path / "run", policy=Mine()).learn(1).metrics[-1] == maml.learn(1).metrics[-1]


def test_a_hook_or_a_layer_added_later_to_the_built_in_network_is_what_runs(make_agent):
    agent, env = make_agent(trained=1, **SMALL), gym.make(MDP)
    bonus = torch.tensor([0, 0, 9.0, 0, 0])
    agent.policy.layer2.register_forward_hook(lambda layer, inputs, sums: sums + bonus)
    assert agent.adapt(env, steps=0).probabilities(STATES.numpy())[:, 2].min() > 0.99
    agent.policy.layer2 = nn.Sequential(nn.Linear(64, 7), nn.GELU(), nn.Linear(7, 5))
    agent.learn(1)
    expected = agent.policy(STATES).probs.detach()
    np.testing.assert_allclose(
        agent.adapt(env, steps=0).probabilities(STATES.numpy()), expected, 1e-5
    )


def test_an_edit_to_the_built_in_forward_is_what_runs(make_agent, monkeypatch):
    def forward(self, input):
        return Categorical(logits=-self._outputs(input, None))

    monkeypatch.setattr(CategoricalMLPPolicy, "forward", forward)
    agent = make_agent(**SMALL)
    found = agent.adapt(gym.make(MDP), steps=0).probabilities(STATES.numpy())
    np.testing.assert_allclose(found, agent.policy(STATES).probs.detach(), 1e-5)


def test_layers_and_weights_that_are_used_twice_stay_the_module_s_own(make_agent):
    policy, twice = Mine(), nn.Linear(24, 24)
    policy.norm = nn.Sequential(twice, nn.Tanh(), twice, nn.Tanh(), nn.Linear(24, 24))
    policy.norm[4].weight = weight = twice.weight
    before = weight.detach().clone()
    make_agent(policy=policy, trained=2, **SMALL)
    assert policy.norm[0].weight is policy.norm[4].weight is weight
    assert not weight.equal(before)


def test_inner_parameters_are_those_that_adapt(make_agent):
    agent = make_agent(inner_parameters=["layer2.*", "layer1.bias"], **SMALL)
    assert adapted_names(agent) == {"layer1.bias", "layer2.weight", "layer2.bias"}


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_step_changes_the_policy_alike_however_the_layers_are_scaled(make_agent, scale):
    def adapted(scale, pattern):
        policy = CategoricalMLPPolicy(10, 5, (20,))
        policy.layer1.weight.data *= scale
        policy.layer2.weight.data /= scale
        agent = make_agent(policy=policy, inner_parameters=[pattern], inner_kl=0.05)
        return agent.adapt(gym.make(MDP)).probabilities(STATES.numpy()), policy(STATES).probs.numpy(
            force=True
        )

    found, before = adapted(scale, "*")
    kl = (before * np.log(before / found)).sum(-1).mean()
    assert kl == pytest.approx(0.05, rel=0.3)
    np.testing.assert_allclose(*(adapted(each, "layer2.*")[0] for each in (1, scale)), atol=1e-4)


def test_a_pretrained_policy_moves_no_further_than_the_outer_step(make_agent, algorithm):
    size = {"learning_rate": 0.0} if algorithm == "promp" else {"max_kl": 1e-9}
    context = {"context_size": 3} if algorithm == "cavia" else {}
    policy = Mine(10 + 3 * len(context))
    policy.head.weight.data *= 50
    before = policy.head.weight.detach().clone()
    make_agent(algorithm=algorithm, policy=policy, trained=1, **size, **context, **SMALL)
    torch.testing.assert_close(policy.head.weight, before, atol=0.01, rtol=0)


def test_hidden_layers_take_the_whole_step_when_the_last_is_frozen(make_agent):
    policy = Mine()
    policy.head.requires_grad_(False)
    row = make_agent(policy=policy, tasks=20).learn(1).metrics[-1]
    assert row["return_after_adaptation"] > row["return_before_adaptation"] + 1.5


def squashed(outputs):
    normal = Normal(outputs, torch.full_like(outputs, 0.5))
    return TransformedDistribution(Independent(normal, 1), [TanhTransform()])


@pytest.mark.parametrize("head", [squashed, lambda outputs: Normal(outputs, 0.5)])
def test_other_distributions_adapt_repeatably_without_the_global_generator(make_agent, head):
    env = gym.make("metarl_envs:metarl/Navigation2D-v0", horizon=8)
    policy = Mine(2, 2, head=head)
    twin, state = copy.deepcopy(policy), torch.get_rng_state()
    agents = [make_agent(env, policy=each, tasks=3, episodes=30) for each in (policy, twin)]
    first, second = (agent.learn(1).metrics[-1] for agent in agents)
    assert first == second
    assert first["return_after_adaptation"] > first["return_before_adaptation"]
    for deterministic in (False, True):
        assert agents[0].adapt(env).act(np.zeros(2), deterministic) in env.action_space
    assert torch.get_rng_state().equal(state)


def test_a_bernoulli_serves_two_actions(make_agent):
    env, policy = gym.make(MDP, num_actions=2), Mine(10, 1, head=lambda x: Bernoulli(logits=x))
    found = make_agent(env, policy=policy, trained=1, **SMALL).adapt(env, steps=0)
    np.testing.assert_allclose(
        found.probabilities(STATES.numpy())[:, 1:], policy(STATES).probs.detach(), 1e-5
    )


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda: Mine(head=lambda logits: logits), "must return a torch Distribution"),
        (lambda: Mine(outputs=4), r"distribution over Discrete\(5\)"),
        (lambda: Mine(head=lambda x: Normal(x, 1)), r"distribution over Discrete\(5\)"),
        (lambda: Mine(head=lambda x: Categorical(logits=x[0])), "for each observation"),
        (lambda: Mine(between=F.dropout), "different outputs for the same observations"),
        (lambda: Mine(between=lambda x: x - x.mean(0)), "depends on the others"),
        (lambda: Mine().requires_grad_(False), "no parameter with requires_grad"),
        (lambda: Mine(inputs=9), "observations of 10 numbers"),
        (lambda: "mlp", "instance of torch.nn.Module"),
    ],
)
def test_a_module_that_cannot_be_a_policy_is_refused_and_the_last_stays(
    make_agent, policy, message
):
    agent = make_agent(**SMALL)
    with pytest.raises((TypeError, ValueError), match=message):
        agent.policy = policy()
    assert agent.learn(1).metrics[-1] == make_agent(**SMALL).learn(1).metrics[-1]


def test_meta_sgd_learns_a_step_size_for_every_number_and_adapts_by_it(make_agent):
    agent = make_agent(algorithm="meta-sgd", trained=1, **SMALL)
    state = agent.state_dict()
    factors = state["step_factors.layer2.weight"]
    assert factors.shape == (5, 64)
    assert len(factors.unique()) > 200
    factors[:, 1:] = 0
    agent.load_state_dict(state)
    moved = agent.adapt(gym.make(MDP))._batch.actor.policies.per_task("layer2.weight")[0]
    assert (moved != state["layer2.weight"]).any(0).nonzero().tolist() == [[0]]


def test_anil_adapts_only_the_last_layer():
    assert adapted_names(ANIL(gym.make(MDP))) == {"layer2.weight", "layer2.bias"}
    assert adapted_names(ANIL(gym.make(MDP), policy=Mine())) == {"head.weight", "head.bias"}


def test_the_last_layer_is_found_by_the_flow_of_data_and_not_by_the_order_of_declaring():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.mean, self.noise = nn.Linear(3, 1, False), nn.Linear(3, 1, False)
            self.shift, self.body = nn.Parameter(torch.ones(10)), nn.Linear(10, 3)

        def forward(self, observations):
            hidden = self.body(observations + self.shift).tanh()
            return Normal(self.mean(hidden), self.noise(hidden).exp())

    assert last_layer(Heads(), STATES) == ["mean.weight", "noise.weight"]


def test_cavia_adapts_only_a_context_that_starts_at_zero(make_agent):
    agent = make_agent(algorithm="cavia", context_size=7, trained=2, **SMALL)
    assert adapted_names(agent) == {CONTEXT}
    for steps in (0, 1):
        policy = agent.adapt(gym.make(MDP), steps=steps)
        context = policy._batch.actor.policies.per_task(CONTEXT)
        assert context.any() == steps
        expected = agent.policy(torch.cat([STATES, context.expand(10, 7)], 1)).probs.detach()
        np.testing.assert_allclose(policy.probabilities(STATES.numpy()), expected, atol=1e-5)


def test_promp_takes_five_adam_steps_on_each_batch(make_agent):
    agent = make_agent(algorithm="promp", preset="reference", **SMALL)
    before = agent.policy.layer3.bias.detach().clone()
    agent.learn(1)
    assert agent.state_dict()["adam.steps.layer3.bias"] == 5
    assert 4e-3 < (agent.policy.layer3.bias - before).abs().max() < 5.1e-3
