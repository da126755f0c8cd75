"""Any torch module as the policy, run for all tasks at once in the quickest way that is exact."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent
from torch.func import functional_call, vmap

from metarl_agents.maml.low_rank import is_plain_mlp, run_mlp
from metarl_agents.maml.per_task import Taps, TaskPolicies
from metarl_agents.rl.distributions import NEVER, MultiCategorical, log_softmax, sample
from metarl_agents.rl.outputs import Choices, Gaussian, Outputs, outputs_of
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator

CONTEXT = "<context>"
"""A parameter of this name is no part of the module, and is appended to every observation."""

_PROBES = 5


class Network:
    """`way` is "mlp" for our own, "vmap" for most others, and "loop" for one task after another.

    The module runs in evaluation mode, and must be a fixed function of each observation. Otherwise
    the probabilities that are differentiated would not be those with which the actions were drawn.
    """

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
        if self.way == "mlp":
            values, log_std = run_mlp(each, inputs, taps)
            values = values if values.ndim == 3 else values.expand(each.count, -1, -1)
        else:
            outputs = self._any_module(each, inputs, actions, taps)
            if not choices:
                return outputs
            values = outputs[0]
        return (
            Choices(log_softmax(values, choices, masks)) if choices else Gaussian(values, log_std)
        )

    def distributions(self, each: TaskPolicies, observations: Tensor) -> list[Distribution]:
        """What the module itself returns for each task, at observations (tasks, rows, size)."""
        own, shared = self._parameters(each, None)
        with self._settings():
            return [
                self._call(shared | {name: value[task] for name, value in own.items()}, rows)
                for task, rows in enumerate(_with_context(each, observations, None))
            ]

    def check(self, start: TaskPolicies) -> None:
        """Refuse a module that cannot be a policy, and find its `way`, on random observations."""
        rng, space = generator(0, "probe"), deepcopy(self.spaces.observations)
        space.seed(0)
        seen = np.stack([self.spaces.encode_one(space.sample()) for _ in range(_PROBES)])
        rows = torch.from_numpy(seen / np.maximum(abs(seen).max(0), 1)).to(start.like)[None]
        shared = dict(start.shared)
        for name, _ in self.module.named_parameters():  # A layer of zeros would hide the others.
            noise = torch.from_numpy(rng.normal(0, 0.1, shared[name].shape)).to(shared[name])
            shared[name] = shared[name] if shared[name].any() else noise
        one, self.way = replace(start, count=1, shared=shared), "loop"
        self.probes = _with_context(one, rows, None)[0]
        with torch.no_grad(), torch.random.fork_rng([]):
            try:
                (distribution,) = self.distributions(one, rows)
            except RuntimeError as error:  # torch's own, such as for shapes that do not match
                size = self.probes.shape[-1]
                raise ValueError(
                    f"the policy failed on flat observations of {size} numbers, (rows, {size}): {error}"
                ) from error
            if self.spaces.choices:
                self._logits(distribution)
            drawn = sample(distribution, rng)
            actions = torch.from_numpy(drawn).to(rows).reshape(1, _PROBES, -1)
            whole, again = (self.run(one, rows, None, actions) for _ in range(2))
            self.form, widths = type(whole), self.spaces.choices or range(self.spaces.output_size)
            if actions.shape[-1] != len(widths):
                raise ValueError(self._misfit(f"actions of {actions.shape[-1]} parts"))
            if not _close(whole, again):
                raise ValueError(
                    "the policy gives different outputs for the same observations, even in "
                    "evaluation mode; leave randomness to the distribution that it returns"
                )
            if not _close(
                [part[:, :2] for part in whole], self.run(one, rows[:, :2], None, actions[:, :2])
            ):
                raise ValueError(
                    "the policy's output for one observation depends on the others in the batch; "
                    "use layer norm, or batch norm with its running statistics"
                )
            two, twice = replace(one, count=2), actions.expand(2, -1, -1)
            for way in ("mlp", "vmap") if is_plain_mlp(self.module) else ("vmap",):
                self.way = way
                with suppress(Exception), warnings.catch_warnings():
                    warnings.simplefilter("error")  # vmap warns where it would be the slower
                    if _close(whole, self.run(two, rows.expand(2, -1, -1), None, twice)):
                        return
        self.way = "loop"

    def _any_module(
        self, each: TaskPolicies, inputs: Tensor, actions: Tensor | None, taps: Taps | None
    ) -> Any:
        own, shared = self._parameters(each, taps)
        inputs = inputs.expand(each.count, -1, -1)
        actions = inputs if actions is None else actions  # Only `Sampled` outputs read them.

        def one_task(own: dict[str, Tensor], rows: Tensor, taken: Tensor) -> Outputs:
            distribution = self._call(shared | own, rows)
            if self.spaces.choices:
                return Choices(self._logits(distribution).clamp(min=NEVER))
            return outputs_of(distribution, taken)

        with self._settings():
            if self.way == "vmap" and each.count > 1:
                return vmap(one_task)(own, inputs, actions)
            split = {name: value.unbind() for name, value in own.items()}
            parts = [
                one_task({name: split[name][task] for name in own}, *rows)
                for task, rows in enumerate(zip(inputs, actions, strict=True))
            ]
        return parts[0]._make(map(torch.stack, zip(*parts, strict=True)))

    def _parameters(self, each: TaskPolicies, taps: Taps | None) -> list[dict[str, Tensor]]:
        own = {name: each.per_task(name, taps) for name in each.adapting if name != CONTEXT}
        return [own, {name: value for name, value in each.shared.items() if name != CONTEXT}]

    def _call(self, parameters: dict[str, Tensor], rows: Tensor) -> Distribution:
        distribution = functional_call(self.module, parameters, (rows,))
        if not isinstance(distribution, Distribution):
            raise TypeError(
                "the policy's forward must return a torch Distribution, such as "
                f"Categorical(logits=…), got {type(distribution).__name__}"
            )
        if distribution.batch_shape[:1] != rows.shape[:1]:
            raise ValueError(
                "the policy must return a distribution for each observation; for "
                f"{len(rows)} of them its batch shape is {tuple(distribution.batch_shape)}"
            )
        return distribution

    def _logits(self, distribution: Distribution) -> Tensor:
        choices = self.spaces.choices
        base: Any = distribution.base_dist if type(distribution) is Independent else distribution
        if isinstance(base, MultiCategorical) and base.choices == choices:
            return base.logits
        if type(base) is Categorical and choices == base.logits.shape[-1:] * len(choices):
            return base.logits.flatten(1)
        if self.spaces.discrete and base.has_enumerate_support:
            values = base.enumerate_support()
            if len(values) == choices[0] and values.numel() == len(values) * base.batch_shape[0]:
                return base.log_prob(values).flatten(1).T  # type: ignore[no-any-return]
        raise ValueError(self._misfit(repr(distribution)))

    def _misfit(self, given: str) -> str:
        return f"the policy must give a distribution over {self.spaces.actions}, got {given}"

    @contextmanager
    def _settings(self) -> Iterator[None]:
        """No checks of arguments, which we make ourselves, and attention with second derivatives."""
        if self.module.training:
            self.module.eval()
        cuda, attention = torch.backends.cuda, torch.backends.mha
        switches: list[tuple[Any, bool]] = [
            (Distribution.set_default_validate_args, Distribution._validate_args),
            (cuda.enable_flash_sdp, cuda.flash_sdp_enabled()),  # also that of the CPU
            (cuda.enable_mem_efficient_sdp, cuda.mem_efficient_sdp_enabled()),
            (attention.set_fastpath_enabled, attention.get_fastpath_enabled()),
        ]
        try:
            for switch, _ in switches:
                switch(False)
            yield
        finally:
            for switch, before in switches:
                switch(before)


def _with_context(each: TaskPolicies, observations: Tensor, taps: Taps | None) -> Tensor:
    if CONTEXT not in each.shared:
        return observations
    context = each.per_task(CONTEXT, taps).unsqueeze(1).expand(-1, observations.shape[-2], -1)
    return torch.cat([observations.expand(each.count, -1, -1), context], -1)


def _close(expected: Any, given: Any) -> bool:
    """Equal up to rounding, which grows with the largest value."""
    return all(
        torch.allclose(a, b, 1e-4, 1e-4 * float(a.where(a > NEVER, 0).abs().max()), True)
        for a, b in zip(expected, given, strict=True)
    )
