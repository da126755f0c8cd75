"""The public TRPO step and distributions, on problems with closed forms."""

import numpy as np
import pytest
import torch
from torch.distributions import Beta, Categorical, Independent, Normal, kl_divergence

from metarl_agents.rl.distributions import MultiCategorical, masked, sample
from metarl_agents.rl.trpo import Surrogate, conjugate_gradient, trpo_step


def test_conjugate_gradient_solves_the_system_and_gives_its_curvature():
    root, (target, *_) = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 6, 6)))
    matrix = root @ root.T + torch.eye(6)

    def solve(iterations):
        return conjugate_gradient(
            matrix.matmul, target, iterations, lambda v: float(v @ matrix @ v)
        )

    torch.testing.assert_close(
        solve(20)[0], torch.linalg.solve(matrix, target), rtol=1e-4, atol=1e-6
    )
    early, curvature = solve(3)
    assert curvature == pytest.approx(float(early @ matrix @ early))


def test_a_normal_s_mean_moves_by_its_deviation_times_the_root_of_twice_the_kl():
    mean, frozen = torch.zeros(1, requires_grad=True), torch.zeros(1)
    actions = torch.tensor([[3.0], [-3.0]])

    def block():
        return [Surrogate.of(Normal((mean + frozen).expand(2, 1), 3.0), actions, actions[:, 0])]

    outcome = trpo_step([frozen, mean], [block], 0.02, cg_damping=1e-6)
    assert (mean.item(), frozen.item()) == pytest.approx((3 * 0.04**0.5, 0), rel=1e-3)
    assert outcome.kl == pytest.approx(0.02, rel=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda logits: Categorical(logits=logits),
        lambda logits: MultiCategorical(logits, (1, 3)),
        lambda logits: Independent(Categorical(logits=logits.view(-1, 2, 2)), 1),
        lambda logits: Independent(Beta(*logits.exp().add(2).chunk(2, -1)), 1),
    ],
)
def test_a_step_makes_good_actions_likelier_within_the_trust_region(make):
    logits = torch.zeros(4, requires_grad=True)
    before = make(torch.zeros(3000, 4))
    actions = torch.from_numpy(sample(before, np.random.default_rng(0)))
    totals = actions.reshape(3000, -1).sum(1).float()
    advantages = totals - totals.mean()
    outcome = trpo_step(
        [logits], [lambda: [Surrogate.of(make(logits.repeat(3000, 1)), actions, advantages)]]
    )
    after = make(logits.detach().repeat(3000, 1))
    gain = ((after.log_prob(actions) - before.log_prob(actions)).expm1() * advantages).mean()
    assert outcome.gain == pytest.approx(gain.item(), rel=1e-3)
    assert outcome.kl == pytest.approx(kl_divergence(before, after).mean().item(), rel=0.1)
    assert gain > 0
    assert 0.005 < outcome.kl <= 0.01


def test_samples_have_the_masked_probabilities():
    logits = torch.tensor([9.0, 1, 2, 1, 3, 1]).log().expand(20_000, 6)
    distribution = masked(MultiCategorical(logits, (3, 3)), torch.tensor([0, 1, 1, 1, 1, 0]).bool())
    drawn = sample(distribution, np.random.default_rng(0))
    shares = np.eye(3)[drawn].mean(0)
    np.testing.assert_allclose(shares, [[0, 1 / 3, 2 / 3], [1 / 4, 3 / 4, 0]], atol=0.01)
    assert shares[0, 0] == shares[1, 2] == 0
    assert distribution.log_prob(torch.tensor([2, 0]))[0].exp().item() == pytest.approx(1 / 6)
    assert distribution.entropy()[0].item() == pytest.approx(0.6365 + 0.5623, abs=1e-3)


def test_a_failed_line_search_leaves_the_parameters_as_they_were():
    mean, actions = torch.zeros(1, requires_grad=True), torch.tensor([[1.0], [-1.0]])

    def block():
        return [Surrogate.of(Normal((mean + mean**3).expand(2, 1), 1.0), actions, actions[:, 0])]

    assert trpo_step([mean], [block], 1e6, line_search_steps=2) == (0, 0, 2)
    assert mean.item() == 0
