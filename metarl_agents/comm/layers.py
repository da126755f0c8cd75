"""The network's layers. Their first weights come from a given generator, not torch's global one."""

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.layout import Indices


def _uniform(module: nn.Module, rng: np.random.Generator) -> None:
    """Weights within ±1/√fan_in, and zero biases."""
    for values in module.parameters():
        bound = max(values.shape[-1], 1) ** -0.5 if values.ndim > 1 else 0
        values.copy_(torch.from_numpy(rng.uniform(-bound, bound, values.shape)))


class Linear(nn.Linear):
    initialise = _uniform

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias, device="cpu", dtype=torch.float32)

    def reset_parameters(self) -> None:
        pass


class GRUCell(nn.GRUCell):
    initialise = _uniform

    def __init__(self, width: int) -> None:
        super().__init__(width, width, device="cpu", dtype=torch.float32)

    def reset_parameters(self) -> None:
        pass


class RunningNorm(nn.Module):
    """Batch norm by running moments in training too, so a team acts the same in any batch."""

    moments: Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.empty(2, units, dtype=torch.float32, device="cpu"))
        self.weight, self.bias = (nn.Parameter(row.clone()) for row in self.moments)
        self.seen: list[Tensor] = []

    def initialise(self, rng: np.random.Generator) -> None:
        self.weight.fill_(1)
        self.bias.zero_()
        self.moments.zero_()[1] = 1

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            self.seen.append(values.detach())
        # The large floor keeps an input that was constant so far from being blown up.
        mean, variance = self.moments.unbind()
        return nn.functional.batch_norm(values, mean, variance, self.weight, self.bias, eps=1e-2)

    def track(self, counts: Tensor) -> None:
        """Move toward the moments of the rows `seen`, each of which occurred `counts` times."""
        values, shares = torch.cat(self.seen), counts / counts.sum()
        mean = shares @ values
        self.moments.lerp_(torch.stack([mean, shares @ (values - mean).square()]), 0.1)


class Standardiser(nn.Module):
    """Gives each of a speaker's message logits mean 0 and variance 1 over the games of a step.

    So a speaker cannot fall silent: it has to tell its games apart by something. Outside training
    the running moments stand in for the batch's; in training they count as one more game.
    """

    moments: Tensor

    def __init__(self, steps: int, agents: int, size: int) -> None:
        super().__init__()
        shape = steps, 2, agents, size
        self.register_buffer("moments", torch.empty(shape, dtype=torch.float32, device="cpu"))
        self.seen: list[tuple[int, Tensor, Tensor]] = []

    def initialise(self, rng: np.random.Generator) -> None:
        self.moments.zero_()[:, 1] = 1e-2

    def forward(self, logits: Tensor, agents: Indices, step: int) -> Tensor:
        step, rows = min(step, len(self.moments) - 1), torch.from_numpy(agents).to(logits.device)
        mean, variance = self.moments[step].unbind()
        if self.training:
            speakers = torch.from_numpy(np.arange(len(mean))[:, None] == agents).to(logits)
            counts = speakers.sum(1, keepdim=True)
            centred = logits - mean.index_select(0, rows)
            sums = speakers @ torch.stack([centred, centred.square()])
            self.seen.append((step, counts, sums.detach()))
            mean, variance = self._moved(step, sums, counts, 1)
        centred = logits - mean.index_select(0, rows)
        return centred * (variance + 1e-5).rsqrt().index_select(0, rows)

    def track(self, weight: float) -> None:
        """Take in all that was `seen`, the running moments counting as `weight` rows."""
        totals: dict[int, list[Tensor]] = {}
        for step, counts, sums in self.seen:
            before = totals.get(step)
            totals[step] = [sums + before[0], counts + before[1]] if before else [sums, counts]
        for step, (sums, counts) in totals.items():
            self.moments[step] = torch.stack(self._moved(step, sums, counts, weight))

    def _moved(
        self, step: int, sums: Tensor, counts: Tensor, weight: float
    ) -> tuple[Tensor, Tensor]:
        """The moments of new rows together with `weight` rows that have the running moments."""
        mean, variance = self.moments[step]
        first, second = sums / (total := counts + weight)
        return mean + first, (second - first.square() + variance * (weight / total)).clamp(min=0)
