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
from metarl_agents.maml.forward import ForwardPass
from metarl_agents.maml.network import CONTEXT
from metarl_agents.registry import find_algorithm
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
        self.lvc, modules = algorithm == "promp", {} if policy is None else {"policy": policy}
        self.agent = agent = found.trainer(Shell(kind), config=self.config, **modules)
        if self.config.inner_kl is not None:  # as if measured, with learned scales on top
            agent.meta.extras["step_calibration"] += 1
        self.learned = list(agent.meta.learned().values())
        start = parameters_to_vector(self.learned).detach()
        self.start = start + 0.2 * noise(start.shape, 1)
        self.move(0)
        self.data = [self._episodes(rng) for _ in range(self.config.inner_steps + 1)]
        policies, self.batches = agent.initial_policies(TASKS), []
        share = agent.meta.immediate_share.item()
        for index, data in enumerate(self.data):
            self.batches.append(
                make_batch(agent.meta.network, policies, *data, share, self.config.average_visits)
            )
            policies = agent.adapted(self.batches[-1], index)
        self.blocks = [partial(self.surrogates, block) for block in in_blocks(self.batches)]

    def surrogates(self, block):
        if self.lvc:
            return [self.agent.replay(block, torch.is_grad_enabled())[-1].surrogate(1 / TASKS)]
        return self.agent.surrogates(block)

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
        config, meta, depths = self.config, self.agent.meta, []
        params = dict(meta.tensors)
        if CONTEXT in params:
            params[CONTEXT] = torch.zeros(config.context_size, requires_grad=True)
        for index, (played, outer, immediate) in enumerate(self.data):
            alive = played.alive[task]
            arrays = (played.observations.astype(float), played.actions, immediate, outer)
            seen, actions, immediate, outer = (torch.from_numpy(a[task][alive]) for a in arrays)
            share = meta.extras.get("immediate_share", 0)
            inner = share * immediate + (1 - share) * outer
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
            if self.lvc:
                old = self.old[task][index][1] if hasattr(self, "old") else terms
                terms = (terms - old.detach()).exp()
            if config.average_visits:
                keys = torch.cat(keys, 1)
                emphasis = emphasis / (1 + (keys[:, None] == keys).all(-1).sum(1))
            names, objective = self.agent.adapting(), emphasis @ (terms * inner) / emphasis.sum()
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
        limits_first = getattr(config, "uniform_bonus", None) is not None
        for task in range(TASKS):
            pairs = enumerate(zip(self.old[task], self.plain(task), strict=True))
            for depth, ((before, old, advantages), (after, new, _)) in pairs:
                gain += (depth == config.inner_steps) * ((new - old).expm1() * advantages).mean()
                if depth == config.inner_steps or (depth == 0 and limits_first):
                    sampled = isinstance(getattr(after, "base_dist", None), Beta)
                    kls = (
                        (new - old).expm1() - new + old if sampled else kl_divergence(before, after)
                    )
                    kl += kls.mean()
        return gain / TASKS, kl / TASKS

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
    "relu": {"nonlinearity": "relu", "uniform_bonus": 0.0},
    "linear": {"hidden_sizes": ()},
    "learned scales": {"inner_steps": 3, "inner_kl": 1.0, "immediate_share": 0.5},
    "low variance": {"inner_steps": 2, "algorithm": "promp"},
    "first order": {"inner_steps": 2, "first_order": True, "inner_kl": 1.0},
    "some adapt": {"inner_parameters": ["layer1.bias", "layer2.weight"], "inner_steps": 2},
    "meta-sgd": {"algorithm": "meta-sgd", "inner_kl": 1.0},
    "anil": {"algorithm": "anil"},
    "cavia": {"algorithm": "cavia", "inner_steps": 2},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["one-hot", "dense", "normal"])
def test_gradient_fisher_gain_and_kl_equal_a_plain_loop_and_finite_differences(kind, variant):
    problem = Problem(kind, **VARIANTS[variant])
    assert problem.agent.meta.network.way == "mlp"
    problem.check()


@pytest.mark.parametrize("kind", ["one-hot", "dense", "masked", "multi"])
def test_so_do_masks_several_choices_and_averaged_visits(kind):
    Problem(kind, average_visits=True, immediate_share=0.5, uniform_bonus=0.0).check()


@pytest.mark.parametrize("kind", ["one-hot", "dense", "normal"])
def test_blocks_of_tasks_change_nothing(kind, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_ENTRIES", 1)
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
    problem = Problem(kind, policy=MODULES[name](), inner_kl=1.0, uniform_bonus=0.0)
    way = problem.agent.meta.network.way
    assert way == ("loop" if name == "branches on data" else "vmap") or name == "attention"
    problem.check()


@pytest.mark.parametrize("kind", ["dense", "normal"])
def test_thinned_batches_keep_the_adapted_policies_and_estimate_the_fisher_matrix(kind):
    problem, rng = Problem(kind), np.random.default_rng(0)
    vector, agent = noise(problem.start.shape, 2), problem.agent
    whole = Fisher(agent.surrogates(problem.batches), problem.learned).square(vector)
    estimates = []
    for _ in range(30):
        few = [batch.thinned(10, rng) for batch in problem.batches]
        assert few[1].observations.shape[1] == 10
        torch.testing.assert_close(
            agent.replay(few)[1].log_probs, ForwardPass(few[1].played_by, few[1]).log_probs
        )
        estimates.append(Fisher(agent.surrogates(few), problem.learned).square(vector))
    assert np.mean(estimates) == pytest.approx(whole, rel=0.25)
    kept = np.random.default_rng(5).choice(problem.batches[1].shares.shape[1], 10, replace=False)
    few = problem.batches[1].thinned(10, np.random.default_rng(5))
    torch.testing.assert_close(few.log_probs, problem.batches[1].log_probs[:, kept])


@pytest.mark.parametrize("kind", ["one-hot", "normal"])
@pytest.mark.parametrize("max_kl", [1e-4, 0.1])
def test_the_outer_step_gains_and_fills_the_trust_region(kind, max_kl):
    problem = Problem(kind, max_kl=max_kl)
    problem.remember()
    problem.agent.outer_step(problem.batches, np.random.default_rng(0))
    gain, kl = problem.plain_gain_and_kl()
    assert gain > 0
    assert max_kl / 3 < kl <= max_kl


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
    objective = problem.agent.objective(problem.batches)
    assert clipped > 5
    torch.testing.assert_close(objective, expected)
    torch.testing.assert_close(problem.grad(objective), problem.grad(expected))


@pytest.mark.parametrize("kind", ["masked", "normal"])
def test_the_pull_has_the_gradient_of_the_kl_divergence_from_random_play(kind):
    problem = Problem(kind, uniform_bonus=1.0)
    before = [problem.plain(task)[0][0] for task in range(TASKS)]
    if kind == "normal":
        gains = [-kl_divergence(each.base_dist, Normal(0.0, 1.0)).mean() for each in before]
    else:
        gains = [each.logits.where(each.logits > -1e9, 0).mean() for each in before]
    *_, term = problem.agent.surrogates(problem.batches, 0.4)
    expected = problem.grad(0.4 * sum(gains) / TASKS)
    torch.testing.assert_close(Fisher([term], problem.learned).gradient, expected)


@pytest.mark.parametrize("algorithm", ["maml", "promp"])
def test_logits_of_100_stay_finite(make_agent, algorithm):
    torch.set_default_dtype(torch.float32)
    agent = make_agent(tasks=3, algorithm=algorithm, inner_step_size=1.0)
    agent.policy.layer2.bias.data[:2] = torch.tensor([100.0, -100.0])
    assert np.isfinite([*agent.learn(1).metrics[-1].values()]).all()
    assert parameters_to_vector(agent.policy.parameters()).isfinite().all()
