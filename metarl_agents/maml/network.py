"""Any torch module as the policy, run for all tasks at once in the quickest way that is exact."""

import warnings
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from metarl_agents.maml.low_rank import run_mlp
from metarl_agents.maml.per_task import Taps, TaskPolicies
from metarl_agents.rl import modules
from metarl_agents.rl.distributions import log_softmax
from metarl_agents.rl.outputs import Choices, Gaussian, Outputs
from metarl_agents.rl.policies import is_plain_mlp
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator

CONTEXT = "<context>"
"""A parameter of this name is no part of the module, and is appended to every observation."""


class Network:
    """`way` is "mlp" for our own, "vmap" for most others, and "loop" for one task after another."""

    def __init__(self, module: nn.Module, spaces: Spaces) -> None:
        self.module, self.spaces, self.way = module, spaces, "loop"

    def run(
        self,
        each: TaskPolicies,
        observations: Tensor,
        masks: Tensor | None = None,
        actions: Tensor | None = None,
        taps: Taps | None = None,
    ) -> Outputs:
        """Outputs (tasks, rows, …) at observations (tasks, rows, size), or at shared rows."""
        inputs, choices = _with_context(each, observations, taps), self.spaces.choices
        if self.way != "mlp":
            outputs = self._any_module(each, inputs, actions, taps)
            return Choices(log_softmax(outputs[0], choices, masks)) if choices else outputs
        values, log_std = run_mlp(each, inputs, taps)
        values = values if values.ndim == 3 else values.expand(each.count, -1, -1)
        return (
            Choices(log_softmax(values, choices, masks)) if choices else Gaussian(values, log_std)
        )

    def distributions(self, each: TaskPolicies, observations: Tensor) -> list[Distribution]:
        """What the module itself returns for each task, at observations (tasks, rows, size)."""
        own = {name: each.per_task(name) for name in each.adapting}
        with modules.evaluating(self.module):
            return [
                modules.call(self.module, each.shared | {k: own[k][task] for k in own}, rows)
                for task, rows in enumerate(_with_context(each, observations, None))
            ]

    def check(self, start: TaskPolicies) -> None:
        """Check the module, and take the first `way` that gives what its own forward does."""
        rng, shared = generator(0, "probe"), dict(start.shared)
        for name, _ in self.module.named_parameters():
            if not shared[name].any():  # A layer of zeros would hide the others.
                shared[name] = shared[name].new_tensor(rng.normal(0, 0.1, shared[name].shape))
        two = replace(start, count=2, shared=shared)
        rows = start.like.new_tensor(modules.random_observations(self.spaces, 5)).expand(2, -1, -1)
        self.probes = _with_context(two, rows, None)[0]
        actions, expected = modules.check_policy(self.module, shared, self.probes, self.spaces)
        self.form, self.last_layer = type(expected), modules.last_layer(self.module, self.probes)
        for way in ("mlp", "vmap") if is_plain_mlp(self.module) else ("vmap",):
            self.way = way
            with suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("error")  # vmap warns where it would be the slower
                if modules.close(expected, self.run(two, rows, None, actions.expand(2, -1, -1))):
                    return
        self.way = "loop"

    def _any_module(
        self, each: TaskPolicies, inputs: Tensor, actions: Tensor | None, taps: Taps | None
    ) -> Outputs:
        own = {name: each.per_task(name, taps) for name in each.adapting if name != CONTEXT}
        inputs = inputs.expand(each.count, -1, -1)
        actions = inputs if actions is None else actions  # Only `Sampled` outputs read them.

        def one_task(own: dict[str, Tensor], rows: Tensor, taken: Tensor) -> Outputs:
            distribution = modules.call(self.module, each.shared | own, rows)
            return modules.outputs_in(self.spaces, distribution, taken)

        with modules.evaluating(self.module):
            if self.way == "vmap" and each.count > 1:
                return torch.vmap(one_task)(own, inputs, actions)
            split = {name: value.unbind() for name, value in own.items()}
            parts = [
                one_task({name: split[name][task] for name in own}, *rows)
                for task, rows in enumerate(zip(inputs, actions, strict=True))
            ]
        return type(parts[0])(*map(torch.stack, zip(*parts, strict=True)))


def _with_context(each: TaskPolicies, observations: Tensor, taps: Taps | None) -> Tensor:
    if CONTEXT not in each.shared:
        return observations
    context = each.per_task(CONTEXT, taps).unsqueeze(1).expand(-1, observations.shape[-2], -1)
    return torch.cat([observations.expand(each.count, -1, -1), context], -1)
