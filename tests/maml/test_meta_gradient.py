"""The batched derivatives, with every short cut, against a plain loop over tasks, in float64."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from torch import nn
from torch.distributions import Beta, Categorical, Independent, Normal, kl_divergence
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from metarl_agents.maml import batches
from metarl_agents.maml.batches import in_blocks, make_batch
from metarl_agents.maml.network import CONTEXT
from metarl_agents.registry import find_algorithm
from metarl_agents.rl import kernels
from metarl_agents.rl.distributions import masked
from metarl_agents.rl.policies import CategoricalMLPPolicy
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.trpo import Fisher, gain_and_kl

pytestmark = pytest.mark.filterwarnings("error")

TASKS, STEPS, EPISODES, SIZE = 4, 5, 4, 4
ACTIONS = {
    "one-hot": Discrete(3),
    "dense": Discrete(3),
    "masked": Discrete(3),
    "multi": MultiDiscrete([3, 2]),
    "normal": Box(-1, 1, (2,)),
}


def noise(shape, seed):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


class Shell(gym.Env):
    observation_space, sample_tasks, set_task = Box(-9, 9, (SIZE,)), list, list

    def __init__(self, kind):
        self.action_space = ACTIONS[kind]


@pytest.fixture(autouse=True)
def doubles():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        torch.set_default_dtype(torch.float64)
        yield
        torch.set_default_dtype(torch.float32)


class Problem:
    """Random ragged episodes for each inner step and for after them, with garbage as padding."""

    def __init__(self, kind, algorithm="maml", policy=None, **settings):
        base = {"tasks": TASKS, "hidden_sizes": (9, 8), "inner_step_size": 0.3, "step_decay": 0.5}
        found, rng = find_algorithm(algorithm), np.random.default_rng(0)
        self.kind, self.config = kind, found.config(**base | settings)
        self.trainer = trainer = found.trainer(Shell(kind), self.config, policy)
        self.learned = list(trainer.meta.learned().values())
        start = parameters_to_vector(self.learned).detach()
        self.start = start + 0.2 * noise(start.shape, 1)
        self.move(0)
        self.data = [self._episodes(rng) for _ in range(self.config.inner_steps + 1)]
        policies, self.batches = trainer.initial_policies(TASKS), []
        for index, data in enumerate(self.data):
            self.batches.append(make_batch(policies, *data, self.config.average_visits))
            policies = trainer.adapted(self.batches[-1], index)
        self.blocks = [partial(trainer.surrogates, block) for block in in_blocks(self.batches)]

    def move(self, offset):
        vector_to_parameters(self.start + offset, self.learned)

    def _episodes(self, rng):
        shape, masks = (TASKS, STEPS, EPISODES), None
        observations = np.eye(SIZE)[rng.integers(SIZE, size=shape)]
        if self.kind in ("dense", "normal"):
            observations = rng.normal(size=(*shape, SIZE))
        actions = rng.integers(3, size=shape)
        if self.kind == "normal":
            actions = rng.uniform(0.1, 0.9, size=(*shape, 2))
        if self.kind == "multi":
            actions = rng.integers([3, 2], size=(*shape, 2))
        if self.kind == "masked":
            masks = (np.arange(3) > rng.integers(-1, 1, (*shape, 1))) | np.eye(3, dtype=bool)[
                actions
            ]
        alive = np.arange(STEPS)[:, None] <= rng.integers(STEPS, size=(TASKS, 1, EPISODES))
        played = Episodes(observations.astype("f"), actions, np.zeros(shape), alive, ~alive, masks)
        return played, rng.normal(size=shape), rng.normal(size=shape)

    def plain(self, task):
        """For each depth: the distribution, its log-probabilities and the outer advantages."""
        config, meta, depths = self.config, self.trainer.meta, []
        params = dict(meta.tensors)
        if CONTEXT in params:
            params[CONTEXT] = torch.zeros(config.context_size, requires_grad=True)
        for index, (played, inner, outer) in enumerate(self.data):
            alive = played.alive[task]
            arrays = (played.observations.astype(float), played.actions, inner, outer)
            seen, actions, inner, outer = (torch.from_numpy(a[task][alive]) for a in arrays)
            own = {name: value for name, value in params.items() if name != CONTEXT}
            inputs = F.pad(seen, (0, len(params.get(CONTEXT, ()))))
            inputs = inputs + F.pad(params[CONTEXT], (SIZE, 0)) if CONTEXT in params else inputs
            with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
                distribution = functional_call(meta.policy, own, inputs)
            emphasis, keys = torch.ones_like(inner), [seen, actions.view(len(seen), -1)]
            if played.masks is not None:
                keys.append(torch.from_numpy(played.masks[task][alive]))
                distribution = masked(distribution, keys[-1])
            terms = distribution.log_prob(actions)
            depths.append((distribution, terms, outer))
            if index == config.inner_steps:
                break
            if config.estimator == "lvc":
                old = self.old[task][index][1] if hasattr(self, "old") else terms
                terms = (terms - old.detach()).exp()
            if config.average_visits:
                keys = torch.cat(keys, 1)
                emphasis = emphasis / (1 + (keys[:, None] == keys).all(-1).sum(1))
            names, objective = self.trainer.adapting(), emphasis @ (terms * inner) / emphasis.sum()
            gradients = torch.autograd.grad(
                objective, [params[name] for name in names], None, True, not config.first_order
            )
            for name, gradient in zip(names, gradients, strict=True):
                scale = meta.extras["log_step_scales"][index, meta.names.index(name)].exp()
                scale = scale * meta.extras.get(f"step_factors.{name}", 1)
                params[name] = params[name] + 0.3 * 0.5**index * scale * gradient
        return depths

    def remember(self):
        """Keep the plain loop's view of the policies that played."""
        self.old = [[(fixed(d), p.detach(), a) for d, p, a in self.plain(t)] for t in range(TASKS)]

    def plain_gain_and_kl(self):
        config, gain, kl = self.config, 0, 0
        scored = range(1 if config.score_every_step else config.inner_steps, config.inner_steps + 1)
        for task in range(TASKS):
            pairs = enumerate(zip(self.old[task], self.plain(task), strict=True))
            for depth, ((before, old, advantages), (after, new, _)) in pairs:
                gain += (depth in scored) * ((new - old).expm1() * advantages).mean()
                if depth in scored or (depth == 0 and config.limit_initial_kl):
                    sampled = isinstance(getattr(after, "base_dist", None), Beta)
                    kls = (
                        (new - old).expm1() - new + old if sampled else kl_divergence(before, after)
                    )
                    kl += kls.mean()
        return gain / (TASKS * len(scored)), kl / (TASKS * len(scored))

    def check(self):
        self.remember()
        gain, kl = self.plain_gain_and_kl()
        terms = [list(block()) for block in self.blocks]
        fishers = [Fisher(each, self.learned) for each in terms]
        gradient = sum(fisher.gradient for fisher in fishers)
        torch.testing.assert_close(gradient, self.grad(gain))

        vector = noise(self.start.shape, 2)
        expected = self.grad(self.grad(kl) @ vector)
        torch.testing.assert_close(sum(fisher.times(vector) for fisher in fishers), expected)
        assert sum(f.square(vector) for f in fishers) == pytest.approx((expected @ vector).item())

        def at(offset):
            self.move(offset)
            old = ([term.detached() for term in each] for each in terms)
            return np.sum([*map(gain_and_kl, old, self.blocks)], 0)

        assert at(0.03 * vector) == pytest.approx([x.item() for x in self.plain_gain_and_kl()])
        slope = (at(1e-6 * vector)[0] - at(-1e-6 * vector)[0]) / 2e-6
        assert (
            slope == pytest.approx(float(gradient @ vector), rel=1e-5)
        ) != self.config.first_order

    def grad(self, value):
        parts = torch.autograd.grad(value, self.learned, create_graph=True, materialize_grads=True)
        return torch.cat([part.ravel() for part in parts])


def fixed(distribution):
    for part in (distribution, getattr(distribution, "base_dist", distribution)):
        vars(part).update({k: v.detach() for k, v in vars(part).items() if torch.is_tensor(v)})
    return distribution


VARIANTS = {
    "one step": {},
    "relu": {"nonlinearity": "relu", "limit_initial_kl": True},
    "linear": {"hidden_sizes": ()},
    "every step": {"inner_steps": 3, "learn_step_sizes": True, "score_every_step": True},
    "low variance": {"inner_steps": 2, "estimator": "lvc"},
    "first order": {"inner_steps": 2, "first_order": True, "learn_step_sizes": True},
    "some adapt": {"inner_parameters": ["layer1.bias", "layer2.weight"], "inner_steps": 2},
    "meta-sgd": {"algorithm": "meta-sgd", "learn_step_sizes": True},
    "anil": {"algorithm": "anil"},
    "cavia": {"algorithm": "cavia", "inner_steps": 2},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["one-hot", "dense", "normal"])
def test_gradient_fisher_gain_and_kl_equal_a_plain_loop_and_finite_differences(kind, variant):
    problem = Problem(kind, **VARIANTS[variant])
    assert problem.trainer.meta.network.way == "mlp"
    problem.check()


@pytest.mark.parametrize("kind", ["one-hot", "dense", "masked", "multi"])
def test_so_do_masks_several_choices_and_averaged_visits(kind):
    Problem(kind, average_visits=True, estimator="lvc", limit_initial_kl=True).check()


@pytest.mark.parametrize("kind", ["one-hot", "dense", "normal"])
def test_blocks_of_tasks_and_the_kernels_for_large_layers_change_nothing(kind, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(kernels, "_LARGE", 0)
    problem = Problem(kind, **VARIANTS["low variance"])
    assert len(problem.blocks) == TASKS
    problem.check()


def test_the_cases_cover_shared_rows_and_both_forms_of_a_step():
    for kind, short_cuts in (("one-hot", True), ("dense", False)):
        before, after = Problem(kind).batches
        assert (before.observations.ndim == 2) == short_cuts
        assert ("layer1.weight" in after.played_by.factors) == short_cuts


class Own(nn.Module):
    def __init__(self, *layers, head=lambda outputs: Categorical(logits=outputs)):
        super().__init__()
        self.layers, self.head = nn.Sequential(*layers), head
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, observations):
        return self.head(self.gain * self.layers(observations))


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Doubled(CategoricalMLPPolicy):
    def forward(self, input, params=None):
        return super().forward(2 * input, params)


def hooked():
    policy = CategoricalMLPPolicy(SIZE, 3, (5,), torch.tanh)
    policy.layer1.register_forward_hook(lambda layer, inputs, sums: 3 * sums)
    return policy


def frozen_and_tied():
    first, second, third = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4), nn.Linear(4, 4)
    third.weight = second.weight
    return Own(first, nn.Tanh(), second, nn.Tanh(), third, nn.Linear(4, 3))


def beta(outputs):
    return Independent(Beta(*(1 + F.softplus(outputs)).chunk(2, -1)), 1)


def normal(outputs):
    return Independent(Normal(outputs[:, :2], (0.2 * outputs[:, 2:]).exp()), 1)


GRID, FLAT = partial(nn.Unflatten, 1), nn.Flatten
MODULES = {
    "norms": lambda: Own(nn.Linear(4, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 3)),
    "batch norm": lambda: Own(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 3)),
    "convolution": lambda: Own(GRID((1, 2, 2)), nn.Conv2d(1, 3, 2), nn.Tanh(), FLAT()),
    "attention": lambda: Own(
        GRID((2, 2)),
        nn.TransformerEncoderLayer(2, 2, 3, activation="gelu", batch_first=True, norm_first=True),
        FLAT(),
        nn.Linear(4, 3),
    ),
    "branches on data": lambda: Own(nn.Linear(4, 3), Call(lambda x: x if x.max() < 1e9 else -x)),
    "subclass": lambda: Doubled(SIZE, 3, (5,), torch.tanh),
    "hook": hooked,
    "frozen and tied": frozen_and_tied,
    "beta": lambda: Own(nn.Linear(4, 4), head=beta),
    "noise by state": lambda: Own(nn.Linear(4, 4), head=normal),
}


@pytest.mark.parametrize("name", MODULES)
def test_any_module_equals_the_plain_loop_over_its_own_forward(name):
    kind = "normal" if name in ("beta", "noise by state") else "one-hot"
    problem = Problem(kind, policy=MODULES[name](), learn_step_sizes=True, limit_initial_kl=True)
    way = problem.trainer.meta.network.way
    assert way == ("loop" if name == "branches on data" else "vmap") or name == "attention"
    problem.check()


@pytest.mark.parametrize("kind", ["dense", "normal"])
def test_thinned_batches_keep_the_adapted_policies_and_estimate_the_fisher_matrix(kind):
    problem, rng = Problem(kind), np.random.default_rng(0)
    vector, trainer = noise(problem.start.shape, 2), problem.trainer
    whole = Fisher(trainer.surrogates(problem.batches), problem.learned).square(vector)
    estimates = []
    for _ in range(30):
        few = [batch.thinned(10, rng) for batch in problem.batches]
        assert few[1].observations.shape[1] == 10
        torch.testing.assert_close(
            trainer.replay(few)[1].log_probs, few[1].played_by.on(few[1]).log_probs
        )
        estimates.append(Fisher(trainer.surrogates(few), problem.learned).square(vector))
    assert np.mean(estimates) == pytest.approx(whole, rel=0.25)
    kept = np.random.default_rng(5).choice(problem.batches[1].shares.shape[1], 10, replace=False)
    few = problem.batches[1].thinned(10, np.random.default_rng(5))
    torch.testing.assert_close(few.log_probs, problem.batches[1].log_probs[:, kept])


@pytest.mark.parametrize("kind", ["one-hot", "normal"])
@pytest.mark.parametrize("max_kl", [1e-4, 0.1])
def test_the_outer_step_gains_and_fills_the_trust_region(kind, max_kl):
    problem = Problem(kind, max_kl=max_kl, cg_damping=0.01)
    problem.remember()
    problem.trainer.outer_step(problem.batches, np.random.default_rng(0))
    gain, kl = problem.plain_gain_and_kl()
    assert gain > 0
    assert max_kl / 3 < kl <= max_kl


def test_a_failed_line_search_leaves_the_parameters_as_they_were():
    problem = Problem("normal", max_kl=1000.0, line_search_steps=2)
    assert problem.trainer.outer_step(problem.batches, None)["backtracks"] == 2
    assert torch.equal(parameters_to_vector(problem.learned), problem.start)


@pytest.mark.parametrize("kind", ["one-hot", "normal"])
def test_promp_s_objective_is_the_clipped_gain_after_less_the_kl_before(kind):
    """Away from the θ that played, where the likelihood ratios and the clip both matter."""
    problem = Problem(kind, "promp", clip=0.1, kl_penalty=0.7)
    problem.remember()
    problem.move(0.1 * noise(problem.start.shape, 2))
    expected, clipped = 0, 0
    for task, ((before, _, _), (_, old, advantages)) in enumerate(problem.old):
        (now, _, _), (_, new, _) = problem.plain(task)
        ratios = (new - old).exp()
        clipped += int(((ratios - 1).abs() > 0.1).sum())
        expected += torch.minimum(ratios * advantages, ratios.clamp(0.9, 1.1) * advantages).mean()
        expected -= 0.7 * kl_divergence(before, now).mean()
    objective = problem.trainer.objective(problem.batches)
    assert clipped > 5
    assert problem.config.estimator == "lvc"
    torch.testing.assert_close(objective, expected)
    torch.testing.assert_close(problem.grad(objective), problem.grad(expected))


def test_the_uniform_bonus_has_the_gradient_of_the_mean_log_probability_of_legal_actions():
    problem = Problem("masked", limit_initial_kl=True, uniform_bonus=0.4)
    tables = [problem.plain(task)[0][0].logits for task in range(TASKS)]
    expected = sum(table.where(table > -1e9, 0).mean() for table in tables) * 0.4 / TASKS
    *_, term = problem.trainer.surrogates(problem.batches)
    torch.testing.assert_close(Fisher([term], problem.learned).gradient, problem.grad(expected))


@pytest.mark.parametrize("estimator", ["maml", "lvc"])
def test_logits_of_100_stay_finite(make_trainer, estimator):
    torch.set_default_dtype(torch.float32)
    trainer = make_trainer(tasks=3, estimator=estimator, inner_step_size=1.0)
    trainer.policy.layer2.bias.data[:2] = torch.tensor([100.0, -100.0])
    assert np.isfinite([*trainer.step().values()]).all()
    assert parameters_to_vector(trainer.policy.parameters()).isfinite().all()
