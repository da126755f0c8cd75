import numpy as np
import pytest
import torch
import torch.nn.functional as F

from metarl_agents import CategoricalMLPPolicy
from metarl_agents.rl.policies import NormalMLPPolicy

OBSERVATIONS = torch.linspace(-1, 1, 12).view(4, 3)


@pytest.mark.parametrize("hidden_sizes", [(), (7,), [6, 5]])
@pytest.mark.parametrize("nonlinearity", [F.relu, torch.tanh, F.gelu])
def test_categorical_policy_is_the_mlp_that_its_state_dict_describes(hidden_sizes, nonlinearity):
    policy = CategoricalMLPPolicy(3, 2, hidden_sizes, nonlinearity)
    state, layers = policy.state_dict(), range(1, len(hidden_sizes) + 2)
    assert list(state) == [f"layer{n}.{kind}" for n in layers for kind in ("weight", "bias")]
    values = OBSERVATIONS
    for n in layers:
        values = nonlinearity(values) if n > 1 else values
        values = values @ state[f"layer{n}.weight"].T + state[f"layer{n}.bias"]
    torch.testing.assert_close(policy(OBSERVATIONS).probs, values.softmax(-1))


def test_weights_are_xavier_and_biases_zero():
    layer = CategoricalMLPPolicy(100, 200).layer1
    assert layer.weight.var().item() == pytest.approx(2 / 300, rel=0.03)
    assert layer.weight.abs().max() <= (6 / 300) ** 0.5
    assert not layer.bias.any()


def test_the_seed_alone_decides_the_weights():
    before = torch.get_rng_state()
    first, same, other = (CategoricalMLPPolicy(3, 2, seed=seed).layer1.weight for seed in (1, 1, 2))
    assert torch.equal(first, same)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_update_params_takes_the_softmax_gradient_and_leaves_the_module():
    policy = CategoricalMLPPolicy(3, 2)
    probs = policy(OBSERVATIONS[0]).probs.detach()
    adapted = policy.update_params(-policy(OBSERVATIONS[0]).log_prob(torch.tensor(1)), step_size=2)
    torch.testing.assert_close(adapted["layer1.bias"], 2 * (torch.tensor([0.0, 1.0]) - probs))
    assert policy(OBSERVATIONS[0], adapted).probs[1] > probs[1]
    assert torch.equal(policy(OBSERVATIONS[0]).probs, probs)


@pytest.mark.parametrize(("first_order", "slope"), [(False, 1 - 2 * 0.25), (True, 1.0)])
def test_update_params_is_differentiable_to_the_order_asked(first_order, slope):
    policy = CategoricalMLPPolicy(1, 1)
    weight = policy.layer1.weight
    adapted = policy.update_params(weight.square().sum(), step_size=0.25, first_order=first_order)
    assert torch.autograd.grad(adapted["layer1.weight"].sum(), weight)[0].item() == slope


def test_older_maml_code_can_call_the_policy():
    policy = CategoricalMLPPolicy(3, 2, (4, 4))
    assert policy.num_layers == NormalMLPPolicy(3, 2, (4, 4)).num_layers == 3

    def loss():
        return policy(input=OBSERVATIONS, params=None).logits[:, 0].sum()

    for first_order in (False, True):
        older = policy.update_params(loss(), 0.1, first_order)
        newer = policy.update_params(loss(), step_size=0.1, first_order=first_order)
        torch.testing.assert_close(older, newer)
        slopes = [
            torch.autograd.grad(
                p["layer1.bias"].sum(), policy.layer2.weight, materialize_grads=True
            )
            for p in (older, newer)
        ]
        torch.testing.assert_close(*slopes)


def test_update_params_leaves_frozen_parameters():
    policy = CategoricalMLPPolicy(3, 2, (4,))
    policy.layer1.requires_grad_(False)
    adapted = policy.update_params(policy(OBSERVATIONS).logits[:, 0].sum())
    assert torch.equal(adapted["layer1.weight"], policy.layer1.weight)
    assert not torch.equal(adapted["layer2.weight"], policy.layer2.weight)


def test_normal_policy_has_the_usual_names_and_density():
    policy = NormalMLPPolicy(3, 2, (4,), init_std=0.5)
    assert set(policy.state_dict()) == {
        "layer1.weight",
        "layer1.bias",
        "mu.weight",
        "mu.bias",
        "sigma",
    }
    distribution = policy(OBSERVATIONS)
    peak = torch.full((4,), -np.log(2 * np.pi * 0.5**2))
    torch.testing.assert_close(distribution.log_prob(distribution.mean), peak)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((0, 2), "input_size"),
        ((3, 2.5), "output_size"),
        ((3, 2, (0,)), "hidden_sizes"),
        ((3, 2, 64), "hidden_sizes"),
        ((3, 2, (10**5, 10**5)), "the limit is"),
        ((3, 2, (), "relu"), "nonlinearity"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises((TypeError, ValueError), match=named):
        CategoricalMLPPolicy(*arguments)
