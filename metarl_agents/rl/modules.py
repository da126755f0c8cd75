"""A user's torch module as a policy: calling it, checking it, and finding its last layer."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent

from metarl_agents.rl.distributions import NEVER, MultiCategorical, sample
from metarl_agents.rl.outputs import Choices, Outputs, outputs_of
from metarl_agents.rl.spaces import Inputs, Spaces


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode, no checks on distributions, and attention with second derivatives."""
    if module.training:
        module.eval()
    cuda: Any = torch.backends.cuda
    attention = torch.backends.mha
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


def call(module: nn.Module, tensors: Mapping[str, Tensor], rows: Tensor) -> Distribution:
    """The distribution at observations (rows, size), with `tensors` in place of the module's."""
    # A layer that is used twice has two names for one slot, and torch would swap that twice.
    slots = {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, layer in module.named_modules()
        for name, value in (*layer._parameters.items(), *layer._buffers.items())
        if value is not None
    }
    by_id = {id(slots[name]): value for name, value in tensors.items() if name in slots}
    swapped = {name: by_id[id(value)] for name, value in slots.items() if id(value) in by_id}
    distribution = torch.func.functional_call(module, swapped, (rows,), tie_weights=False)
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


def outputs_in(spaces: Spaces, distribution: Distribution, actions: Tensor) -> Outputs:
    """`outputs_of`, but always `Choices` where the actions are discrete."""
    choices = spaces.choices
    if not choices:
        return outputs_of(distribution, actions)
    base: Any = distribution.base_dist if type(distribution) is Independent else distribution
    several = type(base) is MultiCategorical and base.choices == choices
    if several or (type(base) is Categorical and choices == base.param_shape[-1:] * len(choices)):
        return outputs_of(base, actions)
    if spaces.discrete and base.has_enumerate_support:
        values = base.enumerate_support()
        if values.shape[:2].numel() == values.numel() and len(values) == choices[0]:
            return Choices(base.log_prob(values).flatten(1).T.clamp(min=NEVER))
    raise _misfit(spaces, repr(distribution))


def random_observations(spaces: Spaces, count: int) -> Inputs:
    """The same each time, (count, input_size), and shrunk into [−1, 1]."""
    space = deepcopy(spaces.observations)
    space.seed(0)
    seen = np.stack([spaces.encode_one(space.sample()) for _ in range(count)])
    shrunk: Inputs = seen / np.maximum(abs(seen).max(0), 1)
    return shrunk


@torch.no_grad()
def check_policy(
    module: nn.Module, tensors: Mapping[str, Tensor], rows: Tensor, spaces: Spaces
) -> tuple[Tensor, Outputs]:
    """Refuse a module that is no fixed function of each row. Returns some actions and its outputs.

    With such a module, the probabilities that a policy gradient differentiates would not be those
    with which the actions were drawn.
    """
    with evaluating(module), torch.random.fork_rng([]):
        try:
            distribution = call(module, tensors, rows)
        except RuntimeError as error:  # torch's own, such as for shapes that do not match
            context = rows.shape[1] - spaces.input_size
            of_context = f", the last {context} of them its context_size" if context else ""
            raise ValueError(
                f"the policy failed on {len(rows)} flat observations of {rows.shape[1]} numbers"
                f"{of_context}: {error}"
            ) from error
        drawn = sample(distribution, np.random.default_rng(0))
        actions = torch.from_numpy(drawn).to(rows).reshape(len(rows), -1)
        whole = outputs_in(spaces, distribution, actions)
        if actions.shape[1] != (len(spaces.choices) or spaces.output_size):
            raise _misfit(spaces, f"actions of {actions.shape[1]} parts")
        again, few = (
            outputs_in(spaces, call(module, tensors, rows[:count]), actions[:count])
            for count in (len(rows), 2)
        )
    if not close(whole, again):
        raise ValueError(
            "the policy gives different outputs for the same observations, even in evaluation "
            "mode; leave randomness to the distribution that it returns"
        )
    if not close([part[:2] for part in whole], few):
        raise ValueError(
            "the policy's output for one observation depends on the others in the batch; use "
            "layer norm, or batch norm with its running statistics"
        )
    return actions, whole


def close(expected: Iterable[Tensor], actual: Iterable[Tensor]) -> bool:
    """Equal up to rounding, which grows with the largest value."""
    return all(
        torch.allclose(a, b, 1e-4, 1e-4 * float(a.where(a > NEVER, 0).abs().max()), equal_nan=True)
        for a, b in starmap(torch.broadcast_tensors, zip(expected, actual, strict=True))
    )


def last_layer(module: nn.Module, rows: Tensor) -> list[str]:
    """The names of the parameters whose effect passes through no other layer with parameters.

    Parallel heads, such as one for the mean and one for the deviation, are all last. A module with
    only plain parameters is taken to declare them in order, so its last layer starts at its last
    matrix.
    """
    copies = {name: p.detach().requires_grad_() for name, p in module.named_parameters()}
    inputs: list[Any] = []
    with ExitStack() as hooks, evaluating(module):
        for layer in module.modules():
            if [*layer.parameters(recurse=False)] or hasattr(layer, "parametrizations"):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: inputs.extend(x)))
        call(module, copies, rows)
    sums = [value.sum() for value in inputs if isinstance(value, Tensor) and value.requires_grad]
    if not sums:
        matrices = [index for index, tensor in enumerate(copies.values()) if tensor.ndim > 1]
        return list(copies)[max(matrices, default=0) :]
    effects = torch.autograd.grad(sums, list(copies.values()), allow_unused=True)
    return [name for name, effect in zip(copies, effects, strict=True) if effect is None]


def _misfit(spaces: Spaces, actual: str) -> ValueError:
    return ValueError(f"the policy must give a distribution over {spaces.actions}, got {actual}")
