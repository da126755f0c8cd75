"""Any torch module as the policy, run for all tasks at once in the quickest way that is exact."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from metarl_agents.maml.per_task import GradientHooks, TaskPolicies
from metarl_agents.rl import modules
from metarl_agents.rl.distributions import bounded_log_std, log_softmax
from metarl_agents.rl.outputs import Choices, Gaussian, Outputs
from metarl_agents.rl.policies import is_built_in_mlp
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator

CONTEXT = "<context>"
"""A parameter of this name is no part of the module, and is appended to every observation."""


class Network:
    """Checks `module`, and takes the first `way` to run it that gives what its own forward does.

    That is "mlp" for the built-in one, "vmap" for most others, or "loop" for a task at a time.
    """

    def __init__(self, module: nn.Module, spaces: Spaces, start: TaskPolicies) -> None:
        self.module, self.spaces = module, spaces
        rng, shared = generator(0, "probe"), dict(start.shared)
        for name, _ in module.named_parameters():
            if not shared[name].any():  # A layer of zeros would hide the others.
                shared[name] = shared[name].new_tensor(rng.normal(0, 0.1, shared[name].shape))
        two = replace(start, count=2, shared=shared)
        rows = start.like.new_tensor(modules.random_observations(spaces, 5)).expand(2, -1, -1)
        inputs = _with_context(two, rows, None)[0]
        actions, expected = modules.check_policy(module, shared, inputs, spaces)
        self.form, self.last_layer = type(expected), modules.last_layer(module, inputs)
        for way in ("mlp", "vmap") if is_built_in_mlp(module) else ("vmap",):
            self.way = way
            with suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("error")  # vmap warns where it would be the slower
                if modules.close(expected, self.run(two, rows, None, actions.expand(2, -1, -1))):
                    return
        self.way = "loop"

    def run(
        self,
        policies: TaskPolicies,
        observations: Tensor,
        masks: Tensor | None = None,
        actions: Tensor | None = None,
        hooks: GradientHooks | None = None,
    ) -> Outputs:
        """Outputs (tasks, rows, …) at observations (tasks, rows, size), or at shared rows."""
        inputs, choices = _with_context(policies, observations, hooks), self.spaces.choices
        if self.way != "mlp":
            outputs = self._any_module(policies, inputs, actions, hooks)
            return Choices(log_softmax(outputs[0], choices, masks)) if choices else outputs
        values = self._mlp(policies, inputs, hooks).expand(policies.count, -1, -1)
        if choices:
            return Choices(log_softmax(values, choices, masks))
        return Gaussian(values, bounded_log_std(policies.per_task("sigma", hooks)).unsqueeze(1))

    def distributions(self, policies: TaskPolicies, observations: Tensor) -> list[Distribution]:
        """What the module itself returns for each task, at observations (tasks, rows, size)."""
        adapted = {name: policies.per_task(name) for name in policies.adapting}.items()
        with modules.evaluating(self.module):
            return [
                modules.call(self.module, policies.shared | {k: v[task] for k, v in adapted}, rows)
                for task, rows in enumerate(_with_context(policies, observations, None))
            ]

    def _mlp(self, policies: TaskPolicies, values: Tensor, hooks: GradientHooks | None) -> Tensor:
        """The last layer's sums, with low-rank steps applied as they are."""
        module: Any = self.module
        adapted, shared, factors = policies.adapted, policies.shared, policies.factors
        alike = values.ndim == 2 and not (adapted or factors)
        if hooks and alike and module.output_size < policies.count:
            hooks.for_each_output(module.output_size)
        for index, layer in enumerate(module.layer_names):
            inputs = module.nonlinearity(values) if index else values
            weight, bias = f"{layer}.weight", f"{layer}.bias"
            if weight in adapted or bias in adapted:
                offset = adapted.get(bias, shared[bias]).unsqueeze(-2)
                values = inputs @ adapted.get(weight, shared[weight]).mT + offset
            else:
                values = nn.functional.linear(inputs, shared[weight], shared[bias])
            for step in factors.get(weight, ()):
                values = step.added_to(values, inputs)
            if hooks and (weight in policies.adapting or bias in policies.adapting):
                values = hooks.layer(layer, inputs, values)
        return hooks.logits(values) if hooks else values

    def _any_module(
        self,
        policies: TaskPolicies,
        inputs: Tensor,
        actions: Tensor | None,
        hooks: GradientHooks | None,
    ) -> Outputs:
        adapted = {k: policies.per_task(k, hooks) for k in policies.adapting if k != CONTEXT}
        inputs = inputs.expand(policies.count, -1, -1)
        actions = inputs if actions is None else actions  # Only `Sampled` outputs read them.

        def one_task(tensors: dict[str, Tensor], rows: Tensor, taken: Tensor) -> Outputs:
            distribution = modules.call(self.module, policies.shared | tensors, rows)
            return modules.outputs_in(self.spaces, distribution, taken)

        with modules.evaluating(self.module):
            if self.way == "vmap" and policies.count > 1:
                return torch.vmap(one_task)(adapted, inputs, actions)
            split = {name: value.unbind() for name, value in adapted.items()}
            parts = [
                one_task({name: split[name][task] for name in adapted}, *rows)
                for task, rows in enumerate(zip(inputs, actions, strict=True))
            ]
        return type(parts[0])(*map(torch.stack, zip(*parts, strict=True)))


def _with_context(policies: TaskPolicies, rows: Tensor, hooks: GradientHooks | None) -> Tensor:
    if CONTEXT not in policies.shared:
        return rows
    context = policies.per_task(CONTEXT, hooks).unsqueeze(1).expand(-1, rows.shape[-2], -1)
    return torch.cat([rows.expand(policies.count, -1, -1), context], -1)
