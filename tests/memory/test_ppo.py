"""PPO's objective against worked numbers, and its update against `torch.optim.Adam`."""

import copy

import pytest
import torch
from torch import nn

from metarl_agents.rl.ppo import PPO, clipped_surrogate


def test_the_surrogate_gives_no_credit_past_the_clip_and_full_blame():
    log_ratios = torch.tensor([0.5, 1.1, 2.0, 0.5, 2.0]).log().requires_grad_()
    surrogate = clipped_surrogate(log_ratios, torch.tensor([1.0, 1, 1, -1, -1]), 0.2)
    torch.testing.assert_close(surrogate, torch.tensor([0.5, 1.1, 1.2, -0.8, -2.0]))
    surrogate.sum().backward()
    torch.testing.assert_close(log_ratios.grad, torch.tensor([0.5, 1.1, 0, 0, -2.0]))


def problem():
    layer = nn.Linear(3, 2)
    batches = torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0))
    return layer, batches


def test_a_step_is_adam_on_clipped_gradients():
    layer, batches = problem()
    twin = copy.deepcopy(layer)
    PPO(layer.named_parameters(), 0.1).step(lambda x: layer(x).square().sum(), batches, 0.01)
    optimiser = torch.optim.Adam(twin.parameters(), 0.01)
    for batch in batches:
        optimiser.zero_grad()
        twin(batch).square().sum().backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.1)
        optimiser.step()
    torch.testing.assert_close(layer.state_dict(), twin.state_dict())


def test_a_gradient_that_is_not_finite_undoes_the_whole_step():
    layer, batches = problem()
    ppo = PPO(layer.named_parameters())
    before = copy.deepcopy((layer.state_dict(), ppo.state_dict()))
    batches[2, 0, 0] = torch.nan
    with pytest.raises(FloatingPointError):
        ppo.step(lambda x: layer(x).square().sum(), batches, 0.01)
    torch.testing.assert_close((layer.state_dict(), ppo.state_dict()), before, rtol=0, atol=0)


def test_a_parameter_frozen_later_stays_as_it_is():
    layer, batches = problem()
    ppo = PPO(layer.named_parameters())
    ppo.step(lambda x: layer(x).square().sum(), batches, 0.01)
    before = copy.deepcopy(layer)
    layer.bias.requires_grad_(False)
    ppo.step(lambda x: layer(x).square().sum(), batches, 0.01)
    assert layer.bias.equal(before.bias)
    assert not layer.weight.equal(before.weight)
