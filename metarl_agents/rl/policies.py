"""Policy networks as ordinary torch modules, with the parameter names that MAML code saves."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal

from metarl_agents.rl.distributions import MultiCategorical, bounded_log_std
from metarl_envs.checks import fits, real, whole
from metarl_envs.streams import generator

if TYPE_CHECKING:
    from metarl_agents.rl.spaces import Spaces

Parameters = Mapping[str, Tensor]
Nonlinearity = Callable[[Tensor], Tensor]


class _Linear(nn.Linear):
    """`nn.Linear` without its initialisation, which would draw from torch's global generator."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)


class MLPPolicy(nn.Module):
    """Linear layers with Xavier weights drawn from `seed`, and zero biases."""

    output_name = ""
    """The last layer's, if it is not numbered like the others."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_sizes: Sequence[int] = (),
        nonlinearity: Nonlinearity = F.relu,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if not callable(nonlinearity):
            raise TypeError(f"nonlinearity must be a function like F.relu, got {nonlinearity!r}")
        if not isinstance(hidden_sizes, Iterable):
            raise TypeError(
                f"hidden_sizes must be widths such as (64, 64) or (), got {hidden_sizes!r}"
            )
        self.input_size = whole("input_size", input_size, 1)
        self.output_size = whole("output_size", output_size, 1)
        self.hidden_sizes = tuple(whole("each of hidden_sizes", size, 1) for size in hidden_sizes)
        self.nonlinearity = nonlinearity
        self.num_layers = len(self.hidden_sizes) + 1
        *hidden, last = (f"layer{number + 1}" for number in range(self.num_layers))
        self.layer_names = (*hidden, self.output_name or last)
        rng = generator(whole("seed", seed, 0), "policy")
        sizes = list(pairwise((self.input_size, *self.hidden_sizes, self.output_size)))
        fits("the policy's weights", sum(map(math.prod, sizes)))
        for name, (fan_in, fan_out) in zip(self.layer_names, sizes, strict=True):
            layer = _Linear(fan_in, fan_out)
            bound = math.sqrt(6 / (fan_in + fan_out))
            with torch.no_grad():
                layer.weight.copy_(torch.from_numpy(rng.uniform(-bound, bound, (fan_out, fan_in))))
            self.add_module(name, layer)

    def update_params(
        self, loss: Tensor, params: Any = None, step_size: float = 0.5, first_order: bool = False
    ) -> dict[str, Tensor]:
        """Return `params − step_size × ∇loss`, leaving the module as it is. Frozen ones stay.

        The result is differentiable, through the gradient too unless `first_order`. Older MAML code
        has no `params`, and its `update_params(loss, step_size, first_order)` is taken too.
        """
        if isinstance(params, Real) or (isinstance(params, Tensor) and not params.ndim):
            params, step_size, first_order = None, params, first_order or step_size is True
        updated = dict(self.named_parameters() if params is None else params)
        learning = {name: value for name, value in updated.items() if value.requires_grad}
        gradients = torch.autograd.grad(
            loss, list(learning.values()), create_graph=not first_order, materialize_grads=True
        )
        for name, gradient in zip(learning, gradients, strict=True):
            updated[name] = updated[name] - step_size * gradient
        return updated

    def _outputs(self, values: Tensor, params: Parameters | None) -> Tensor:
        for index, name in enumerate(self.layer_names):
            values = self.nonlinearity(values) if index else values
            if params is None:
                values = getattr(self, name)(values)
            else:
                values = F.linear(values, params[f"{name}.weight"], params[f"{name}.bias"])
        return values


class CategoricalMLPPolicy(MLPPolicy):
    """A policy over `output_size` actions. Parameters: `layer1.weight`, `layer1.bias`, …"""

    def forward(self, input: Tensor, params: Parameters | None = None) -> Categorical:
        """The action distribution at observations (…, input_size), under `params` if given."""
        return Categorical(logits=self._outputs(input, params))


class MultiCategoricalMLPPolicy(MLPPolicy):
    """A policy over `MultiDiscrete(choices)`, whose parts are chosen independently."""

    def __init__(
        self,
        input_size: int,
        choices: Sequence[int],
        hidden_sizes: Sequence[int] = (),
        nonlinearity: Nonlinearity = F.relu,
        seed: int = 0,
    ) -> None:
        counts = tuple(whole("each of choices", count, 1) for count in choices)
        super().__init__(input_size, sum(counts), hidden_sizes, nonlinearity, seed)
        self.choices = counts

    def forward(self, input: Tensor, params: Parameters | None = None) -> MultiCategorical:
        """The action distribution at observations (…, input_size), under `params` if given."""
        return MultiCategorical(self._outputs(input, params), self.choices)


class NormalMLPPolicy(MLPPolicy):
    """A diagonal Gaussian policy whose standard deviation does not depend on the observation.

    Parameters: `layerN.*` for hidden layers, `mu.*` for the mean, `sigma` for the log deviation.
    """

    output_name = "mu"

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_sizes: Sequence[int] = (),
        nonlinearity: Nonlinearity = F.relu,
        init_std: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(input_size, output_size, hidden_sizes, nonlinearity, seed)
        log_std = math.log(real("init_std", init_std, 1e-6, 1e6))
        self.sigma = nn.Parameter(torch.full((self.output_size,), log_std))

    def forward(self, input: Tensor, params: Parameters | None = None) -> "Independent[Normal]":
        """The action distribution at observations (…, input_size), under `params` if given."""
        std = bounded_log_std(self.sigma if params is None else params["sigma"]).exp()
        return Independent(Normal(self._outputs(input, params), std), 1)


class NumpyNormal:
    """Several plain `NormalMLPPolicy`s in NumPy, whose calls cost a quarter of torch's.

    `tensors(name)` gives that parameter for each policy, (policies, …).
    """

    def __init__(self, module: Any, tensors: Callable[[str], Tensor]) -> None:
        self._relu = module.nonlinearity in (torch.relu, F.relu)
        self._log_std = bounded_log_std(tensors("sigma")).numpy(force=True)[:, None]
        self._layers = [
            (
                tensors(f"{name}.weight").mT.numpy(force=True),
                tensors(f"{name}.bias").numpy(force=True)[:, None],
            )
            for name in module.layer_names
        ]

    def __call__(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Means and log deviations at observations (policies, rows, input_size)."""
        for index, (weight, bias) in enumerate(self._layers):
            if index:
                values = np.maximum(values, 0) if self._relu else np.tanh(values)
            values = values @ weight + bias
        return values, self._log_std


def is_built_in_mlp(module: nn.Module) -> bool:
    """Whether `module` is one of these, of ReLU or tanh, with no subclass, hook or new part."""
    parts = list(module.modules())
    return bool(
        type(module) in (CategoricalMLPPolicy, MultiCategoricalMLPPolicy, NormalMLPPolicy)
        and module.nonlinearity in (torch.relu, F.relu, torch.tanh, F.tanh)
        and all(type(part) in (_Linear, nn.Linear) for part in parts[1:])
        and sum(part.bias is not None for part in parts[1:]) == module.num_layers == len(parts) - 1
        and not has_hooks(module)
        and not any("_outputs" in vars(part) for part in parts)
    )


def has_hooks(module: nn.Module) -> bool:
    """Whether any part of `module` has a hook, or a `forward` that is not its class's."""
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return any(getattr(nn.modules.module, f"_global{name}") for name in hooks) or any(
        vars(part).get(name) for part in module.modules() for name in (*hooks, "forward")
    )


def policy_for(
    spaces: "Spaces",
    hidden_sizes: Sequence[int] = (64, 64),
    nonlinearity: Nonlinearity = torch.tanh,
    init_std: float = 1.0,
    seed: int = 0,
    extra_inputs: int = 0,
) -> MLPPolicy:
    """The one of the three policies that fits `spaces`."""
    inputs = spaces.input_size + extra_inputs
    if spaces.discrete:
        return CategoricalMLPPolicy(inputs, spaces.output_size, hidden_sizes, nonlinearity, seed)
    if spaces.choices:
        return MultiCategoricalMLPPolicy(inputs, spaces.choices, hidden_sizes, nonlinearity, seed)
    return NormalMLPPolicy(inputs, spaces.output_size, hidden_sizes, nonlinearity, init_std, seed)
