"""The batched, hand-written derivatives against autograd, one task at a time, in float64."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.distributions import kl_divergence

from metarl_agents.maml import batches
from metarl_agents.maml.batches import make_batch
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.inner_loop import InnerLoop, InnerStep
from metarl_agents.maml.networks import NONLINEARITIES
from metarl_agents.maml.objective import MetaObjective
from metarl_agents.maml.policies import CategoricalMLPPolicy, NormalMLPPolicy
from metarl_agents.maml.rollouts import Episodes
from metarl_agents.maml.spaces import Spaces
from metarl_agents.maml.trust_region import conjugate_gradient, trust_region_step

pytestmark = pytest.mark.filterwarnings("error")

TASKS, STEPS, EPISODES, SIZE, ACTIONS = 3, 5, 4, 3, 2


@dataclass
class Problem:
    """Random ragged episodes for each inner step and for after them, with garbage as padding."""

    kind: str  # "one-hot" or "dense" observations with discrete actions, or "normal"
    config: MAMLConfig

    def __post_init__(self):
        rng, config = np.random.default_rng(0), self.config
        normal = self.kind == "normal"
        function = NONLINEARITIES[config.nonlinearity].function
        network = NormalMLPPolicy if normal else CategoricalMLPPolicy
        self.policy = network(SIZE, ACTIONS, config.hidden_sizes, function).double()
        self.inner = InnerLoop(self.policy, config)
        self.flat = self.inner.flat() + 0.2 * self.random_like(self.inner.flat(), 1)
        actions = Box(-1, 1, (ACTIONS,)) if normal else Discrete(ACTIONS)
        self.spaces = Spaces(Box(-9, 9, (SIZE,)), actions, False)
        self.scored = range(config.inner_steps)[0 if config.score_every_step else -1 :]
        self.data = [self._episodes(rng) for _ in range(config.inner_steps + 1)]

    @staticmethod
    def random_like(tensor, seed):
        return torch.from_numpy(np.random.default_rng(seed).normal(size=tensor.shape))

    def _episodes(self, rng):
        shape = (TASKS, STEPS, EPISODES)
        observations = rng.normal(size=(*shape, SIZE))
        if self.kind == "one-hot":
            observations = np.eye(SIZE)[rng.integers(SIZE, size=shape)]
        actions = rng.integers(ACTIONS, size=shape)
        if self.kind == "normal":
            actions = rng.normal(size=(*shape, ACTIONS))
        alive = np.arange(STEPS)[:, None] <= rng.integers(STEPS, size=(TASKS, 1, EPISODES))
        episodes = Episodes(observations.astype(np.float32), actions, np.zeros(shape), alive)
        return episodes, rng.normal(size=shape)

    def objective(self):
        def blocks(data, average_visits):
            batch = make_batch(*data, self.spaces, average_visits, self.flat)
            return batch.blocks(max(self.config.hidden_sizes, default=1))

        networks, step_sizes = self.inner.start(self.flat)
        steps = []
        for data, sizes in zip(self.data[:-1], step_sizes, strict=False):
            inner_blocks = blocks(data, self.config.average_visits)
            steps.append(InnerStep(networks, self.inner.head, inner_blocks, sizes))
            networks = steps[-1].adapted
        after = {index: blocks(self.data[index + 1], False) for index in self.scored}
        return MetaObjective(self.inner, steps, after)

    def plain(self, flat):
        """The gain and KL at `flat`, from the modules and torch's own distributions."""
        gain = kl = 0
        for task, index in product(range(TASKS), self.scored):
            old, sampled = self._adapt(self.flat.clone().requires_grad_(), task, index + 1, None)
            new, _ = self._adapt(flat, task, index + 1, sampled)
            observations, actions, advantages = self._real_steps(index + 1, task)
            with torch.no_grad():
                before = self.policy(observations, old)
            after = self.policy(observations, new)
            ratios = (after.log_prob(actions) - before.log_prob(actions)).exp()
            gain = gain + ((ratios - 1) * advantages).mean()
            kl = kl + kl_divergence(before, after).mean()
        for task in range(TASKS if self.config.limit_initial_kl else 0):
            observations, _, _ = self._real_steps(0, task)
            before, after = (
                self.policy(observations, self.inner.named(f)) for f in (self.flat, flat)
            )
            kl = kl + kl_divergence(before, after).mean()
        return gain / (TASKS * len(self.scored)), kl / (TASKS * len(self.scored))

    def _adapt(self, flat, task, steps, sampled):
        config, params, log_probs = self.config, self.inner.named(flat), []
        scales = params.pop("log_step_scales").exp()
        scales = scales if config.learn_step_sizes else scales.detach()
        for index in range(steps):
            observations, actions, advantages = self._real_steps(index, task)
            terms = self.policy(observations, params).log_prob(actions)
            log_probs.append(terms.detach())
            if config.estimator == "lvc":
                terms = (terms - (sampled or log_probs)[index]).exp()
            emphasis = torch.ones_like(advantages)
            if config.average_visits:
                same = (observations[:, None] == observations).all(-1) & (
                    actions[:, None] == actions
                )
                emphasis = emphasis / (1 + same.sum(1))
            objective = (emphasis * terms * advantages).sum() / emphasis.sum()
            gradients = torch.autograd.grad(
                objective, list(params.values()), create_graph=not config.first_order
            )
            sizes = config.inner_step_size * config.step_decay**index * scales[index]
            params = {
                name: params[name] + size * gradient
                for name, size, gradient in zip(params, sizes, gradients, strict=True)
            }
        return params, log_probs

    def _real_steps(self, index, task):
        episodes, advantages = self.data[index]
        alive = episodes.alive[task]
        arrays = (episodes.observations.astype(float), episodes.actions, advantages)
        return (torch.from_numpy(array[task][alive]) for array in arrays)


BASE = MAMLConfig(hidden_sizes=(14, 13), inner_step_size=0.3, step_decay=0.5)
VARIANTS = {
    "one step": {},
    "relu": {"nonlinearity": "relu"},
    "linear": {"hidden_sizes": ()},
    "three steps": {"inner_steps": 3, "hidden_sizes": (13, 4, 12)},
    "learned sizes": {"inner_steps": 2, "learn_step_sizes": True},
    "every step": {"inner_steps": 3, "learn_step_sizes": True, "score_every_step": True},
    "initial KL": {"limit_initial_kl": True},
    "low variance": {"inner_steps": 2, "estimator": "lvc"},
    "first order": {"inner_steps": 2, "first_order": True, "learn_step_sizes": True},
    "averaged visits": {"average_visits": True},
}
CASES = [
    case
    for case in product(("one-hot", "dense", "normal"), VARIANTS)
    if case != ("normal", "averaged visits")
]


@pytest.fixture(params=CASES, ids=", ".join)
def problem(request):
    kind, variant = request.param
    return Problem(kind, replace(BASE, **VARIANTS[variant]))


def check_against_plain(problem):
    objective, flat = problem.objective(), problem.flat.clone().requires_grad_()
    gain, kl = problem.plain(flat)
    torch.testing.assert_close(
        objective.gradient(), *torch.autograd.grad(gain, flat, retain_graph=True)
    )

    vector = problem.random_like(flat, 2)
    (kl_gradient,) = torch.autograd.grad(kl, flat, create_graph=True)
    torch.testing.assert_close(
        objective.fisher(vector), *torch.autograd.grad(kl_gradient @ vector, flat)
    )

    moved = problem.flat + 0.03 * vector
    expected = [value.item() for value in problem.plain(moved.clone().requires_grad_())]
    assert objective.gain_and_kl(moved) == pytest.approx(expected, rel=1e-8)


def test_gradient_fisher_gain_and_kl_equal_a_per_task_autograd_loop(problem):
    check_against_plain(problem)


@pytest.mark.parametrize("kind", ["dense", "normal"])
def test_blocks_of_rows_change_nothing(kind, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_ENTRIES", 1)
    problem = Problem(kind, replace(BASE, hidden_sizes=(4, 3), **VARIANTS["low variance"]))
    assert len(make_batch(*problem.data[0], problem.spaces, False, problem.flat).blocks(4)) > 2
    check_against_plain(problem)


def test_the_cases_cover_shared_rows_and_both_forms_of_a_step():
    for kind, factored in (("one-hot", True), ("dense", False)):
        step = Problem(kind, BASE).objective()._steps[0]
        assert (step.blocks[0].observations.ndim == 2) == factored
        assert bool(step.adapted.params.weights[1].factors) == factored


def test_second_order_gradient_equals_finite_differences(problem):
    objective = problem.objective()
    direction = problem.random_like(problem.flat, 3)
    if not problem.config.learn_step_sizes:
        problem.inner.named(direction)["log_step_scales"].zero_()
    up, down = (objective.gain_and_kl(problem.flat + size * direction)[0] for size in (1e-6, -1e-6))
    agrees = float(objective.gradient() @ direction) == pytest.approx((up - down) / 2e-6, rel=1e-5)
    assert agrees != problem.config.first_order


def test_conjugate_gradient_solves_the_system_and_gives_its_curvature():
    root = Problem.random_like(torch.empty(6, 6), 0)
    matrix, target = root @ root.T + torch.eye(6), Problem.random_like(torch.empty(6), 1)
    solution, _ = conjugate_gradient(matrix.matmul, target, 20)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target), rtol=1e-4, atol=1e-6)
    early, curvature = conjugate_gradient(matrix.matmul, target, 3)
    assert curvature == pytest.approx(float(early @ matrix @ early))


@pytest.mark.parametrize("kind", ["one-hot", "normal"])
@pytest.mark.parametrize("max_kl", [1e-4, 0.1])
def test_the_outer_step_gains_and_fills_the_trust_region(kind, max_kl):
    problem = Problem(kind, replace(BASE, max_kl=max_kl, cg_damping=0.01))
    outcome = trust_region_step(
        problem.objective(), problem.flat, problem.config.max_kl, problem.config
    )
    gain, kl = problem.plain(outcome.params.clone().requires_grad_())
    assert gain > 0
    assert max_kl / 3 < kl <= max_kl


def test_a_failed_line_search_leaves_the_parameters_as_they_were():
    problem = Problem("normal", replace(BASE, max_kl=1000.0, line_search_steps=2))
    before = problem.flat.clone()
    outcome = trust_region_step(
        problem.objective(), problem.flat, problem.config.max_kl, problem.config
    )
    assert outcome.backtracks == 2
    assert torch.equal(outcome.params, before)


@pytest.mark.parametrize("estimator", ["maml", "lvc"])
def test_logits_of_100_stay_finite(estimator):
    problem = Problem("one-hot", replace(BASE, estimator=estimator))
    problem.inner = InnerLoop(problem.policy.float(), problem.config)
    problem.flat = problem.flat.float()
    problem.inner.named(problem.flat)["layer3.bias"].copy_(torch.tensor([100.0, -100.0]))
    objective = problem.objective()
    assert objective.fisher(objective.gradient()).isfinite().all()
    assert (
        trust_region_step(objective, problem.flat, problem.config.max_kl, problem.config)
        .params.isfinite()
        .all()
    )
