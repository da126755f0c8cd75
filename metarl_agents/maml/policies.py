"""Policy networks as ordinary torch modules, with the parameter names that MAML code saves."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal

from metarl_envs.checks import fits, real, whole
from metarl_envs.streams import generator

Parameters = Mapping[str, Tensor]


def _widths(hidden_sizes: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(hidden_sizes, Iterable):
        raise TypeError(f"hidden_sizes must be widths such as (64, 64) or (), got {hidden_sizes!r}")
    return tuple(whole("each of hidden_sizes", size, 1) for size in hidden_sizes)


class _Linear(nn.Linear):
    """`nn.Linear` without its initialisation, which would draw from torch's global generator."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)


class MLPPolicy(nn.Module):
    """Linear layers with Xavier weights drawn from `seed`, and zero biases."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_sizes: Sequence[int],
        nonlinearity: Callable[[Tensor], Tensor],
        seed: int,
        output_name: str,
    ) -> None:
        super().__init__()
        if not callable(nonlinearity):
            raise TypeError(f"nonlinearity must be a function like F.relu, got {nonlinearity!r}")
        self.input_size = whole("input_size", input_size, 1)
        self.output_size = whole("output_size", output_size, 1)
        self.hidden_sizes = _widths(hidden_sizes)
        self.nonlinearity = nonlinearity
        self.layer_names = (*(f"layer{n + 1}" for n in range(len(self.hidden_sizes))), output_name)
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
        self,
        loss: Tensor,
        params: Parameters | None = None,
        step_size: float = 0.5,
        first_order: bool = False,
    ) -> dict[str, Tensor]:
        """Return `params − step_size × ∇loss`, leaving the module as it is.

        The result is differentiable, through the gradient too unless `first_order`.
        """
        params = self._or_own(params)
        gradients = torch.autograd.grad(
            loss, list(params.values()), create_graph=not first_order, materialize_grads=True
        )
        return {
            name: value - step_size * gradient
            for (name, value), gradient in zip(params.items(), gradients, strict=True)
        }

    def _or_own(self, params: Parameters | None) -> Parameters:
        return dict(self.named_parameters()) if params is None else params

    def _outputs(self, observations: Tensor, params: Parameters) -> Tensor:
        values = observations
        for index, name in enumerate(self.layer_names):
            inputs = self.nonlinearity(values) if index else values
            values = F.linear(inputs, params[f"{name}.weight"], params[f"{name}.bias"])
        return values


class CategoricalMLPPolicy(MLPPolicy):
    """A policy over `output_size` actions. Parameters: `layer1.weight`, `layer1.bias`, …"""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_sizes: Sequence[int] = (),
        nonlinearity: Callable[[Tensor], Tensor] = F.relu,
        seed: int = 0,
    ) -> None:
        widths = _widths(hidden_sizes)
        last = f"layer{len(widths) + 1}"
        super().__init__(input_size, output_size, widths, nonlinearity, seed, last)

    def forward(self, observations: Tensor, params: Parameters | None = None) -> Categorical:
        """The action distribution for `observations` (…, input_size), under `params` if given."""
        return Categorical(logits=self._outputs(observations, self._or_own(params)))


class NormalMLPPolicy(MLPPolicy):
    """A diagonal Gaussian policy whose standard deviation does not depend on the observation.

    Parameters: `layerN.*` for hidden layers, `mu.*` for the mean, `sigma` for the log deviation.
    """

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_sizes: Sequence[int] = (),
        nonlinearity: Callable[[Tensor], Tensor] = F.relu,
        init_std: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(input_size, output_size, hidden_sizes, nonlinearity, seed, "mu")
        log_std = math.log(real("init_std", init_std, 1e-6, 1e6))
        self.sigma = nn.Parameter(torch.full((self.output_size,), log_std))

    def forward(
        self, observations: Tensor, params: Parameters | None = None
    ) -> "Independent[Normal]":
        """The action distribution for `observations` (…, input_size), under `params` if given."""
        params = self._or_own(params)
        std = bounded_log_std(params["sigma"]).exp()
        return Independent(Normal(self._outputs(observations, params), std), 1)


def bounded_log_std(log_std: Tensor) -> Tensor:
    """Keep the deviation within 1e-6 and 1e6, so that one large step cannot overflow it."""
    return log_std.clamp(math.log(1e-6), math.log(1e6))
