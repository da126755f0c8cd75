"""Normalising by running moments, so that a team acts the same alone and in any batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class Standardiser(nn.Module):
    """Gives each of a speaker's message logits mean 0 and variance 1 over the games of a step.

    So a speaker cannot fall silent: it has to tell its games apart by something.
    """

    moments: Tensor
    sums: Tensor
    """(steps, 3, agents, size): the count, sum and sum of squares of an iteration's new logits."""

    def __init__(self, steps: int, agents: int, size: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.empty(steps, 2, agents, size))
        self.register_buffer("sums", torch.zeros(steps, 3, agents, size), persistent=False)

    def forward(self, logits: Tensor, time: int, agents: Any, speaking: Tensor | None) -> Tensor:
        """By the running moments or, if `speaking` (games, agents) is given, by those games'."""
        time = min(time, len(self.moments) - 1)
        mean, variance = self.moments[time].unbind()
        if speaking is not None:
            counted = speaking[..., None].expand_as(logits)
            centred = (logits - mean) * counted
            sums = torch.stack([counted, centred, centred.square()]).sum(1)
            self.sums[time] += sums.detach()
            mean, variance = _pooled(mean, variance, sums, 1)
        return (logits - mean[agents]).mul((variance[agents] + 1e-5).rsqrt())

    def track(self, weight: float) -> None:
        mean, variance = self.moments.unbind(1)
        moved = _pooled(mean, variance, self.sums.transpose(0, 1), weight)
        self.moments.copy_(torch.stack(moved, 1))


def _pooled(mean: Tensor, variance: Tensor, sums: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    """The moments of the summed rows together with `weight` rows that have the running moments."""
    count, first, second = sums
    shift = first / (total := count + weight)
    return mean + shift, ((second + weight * variance) / total - shift.square()).clamp(min=0)


@contextmanager
def training(network: nn.Module, users: Iterable[nn.Module], batch_size: int) -> Iterator[None]:
    """One iteration, after which all running moments take in what it saw.

    The `users` modules are in training mode meanwhile, but for their batch norms: like ours, those
    go by their running moments, since a step may have only one row.
    """
    inputs: dict[Any, list[Tensor]] = defaultdict(list)
    standardisers = []
    with ExitStack() as stack:
        for module in users:
            stack.callback(module.train().eval)
        for layer in network.modules():
            if isinstance(layer, Standardiser):
                standardisers.append(layer)
                layer.sums.zero_()
            elif isinstance(layer, _BatchNorm) and layer.track_running_stats:
                keep = lambda norm, given: inputs[norm].append(given[0].detach())  # noqa: E731
                stack.enter_context(layer.eval().register_forward_pre_hook(keep))
        yield
    for standardiser in standardisers:
        standardiser.track(batch_size / 2)
    for norm, parts in inputs.items():
        if len(rows := torch.cat(parts)) > 1:
            moments = norm.running_mean, norm.running_var
            nn.functional.batch_norm(rows, *moments, training=True, momentum=norm.momentum or 0.1)
