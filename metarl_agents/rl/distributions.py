"""Distributions over an env's actions: masks, several choices at once, and seeded sampling."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.distributions import (
    Categorical,
    ComposeTransform,
    Distribution,
    Independent,
    Normal,
    TransformedDistribution,
)
from torch.distributions.kl import register_kl

if TYPE_CHECKING:
    from metarl_agents.rl.spaces import Spaces

# Its exponential is exactly 0, and unlike −∞ it gives no NaN in entropies and derivatives.
NEVER = -1e30


class MultiCategorical(Distribution):
    """Independent choices, as in `MultiDiscrete(choices)`. Their logits lie side by side."""

    arg_constraints = {}  # noqa: RUF012 (torch declares it on the instance)

    def __init__(self, logits: Tensor, choices: Sequence[int]) -> None:
        self.choices = tuple(map(int, choices))
        if logits.shape[-1] != sum(self.choices):
            raise ValueError(
                f"choices {self.choices} need {sum(self.choices)} logits, got {logits.shape[-1]}"
            )
        self.logits = log_softmax(logits, self.choices)
        super().__init__(logits.shape[:-1], torch.Size([len(self.choices)]), validate_args=False)

    @property
    def mode(self) -> Tensor:
        return torch.stack(
            [part.argmax(-1) for part in self.logits.split_with_sizes(self.choices, -1)], -1
        )

    def sample(self, sample_shape: Any = ()) -> Tensor:
        parts = self.logits.split_with_sizes(self.choices, -1)
        choices: list[Distribution] = [Categorical(logits=part) for part in parts]
        return torch.stack([choice.sample(sample_shape) for choice in choices], -1)

    def log_prob(self, value: Tensor) -> Tensor:
        starts = torch.tensor([0, *self.choices[:-1]], device=value.device).cumsum(0)
        leading = np.broadcast_shapes(value.shape[:-1], self.batch_shape)
        columns = (value.long() + starts).expand(*leading, -1)
        return self.logits.expand(*leading, -1).gather(-1, columns).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.logits.exp() * self.logits).sum(-1)


@register_kl(MultiCategorical, MultiCategorical)  # type: ignore[no-untyped-call,untyped-decorator]
def _multi_categorical_kl(old: MultiCategorical, new: MultiCategorical) -> Tensor:
    return (old.logits.exp() * (old.logits - new.logits)).sum(-1)


def log_softmax(logits: Tensor, choices: Sequence[int], masks: Tensor | None = None) -> Tensor:
    """Log-probabilities (…, Σ choices) within each choice. Where `masks` is False, never taken."""
    if masks is not None:
        logits = torch.where(masks, logits, NEVER)
    if len(choices) == 1:
        return logits.log_softmax(-1)
    return torch.cat([part.log_softmax(-1) for part in logits.split_with_sizes(choices, -1)], -1)


def masked(distribution: Distribution, masks: Tensor | None) -> Distribution:
    """A `Categorical` or `MultiCategorical` over only the actions where `masks` is True."""
    if masks is None:
        return distribution
    if not isinstance(distribution, Categorical | MultiCategorical):
        raise TypeError(f"masks need a Categorical or MultiCategorical, got {distribution!r}")
    logits = torch.where(masks, distribution.logits, NEVER)
    if isinstance(distribution, MultiCategorical):
        return MultiCategorical(logits, distribution.choices)
    return Categorical(logits=logits, validate_args=False)


def bounded_log_std(log_std: Tensor) -> Tensor:
    """Keep the deviation within 1e-6 and 1e6, so that one large step cannot overflow it."""
    return log_std.clamp(math.log(1e-6), math.log(1e6))


def distribution_for(
    spaces: "Spaces", outputs: Tensor, log_std: Tensor | None = None, masks: Tensor | None = None
) -> Distribution:
    """`outputs` (…, output_size) as logits, or for a Box as the means beside `log_std`."""
    if not spaces.choices:
        if log_std is None:
            raise TypeError("Box actions need log_std, the logarithm of the noise's deviation")
        normal = Normal(outputs, bounded_log_std(log_std).exp(), validate_args=False)
        return Independent(normal, 1, validate_args=False)
    logits = outputs if masks is None else torch.where(masks, outputs, NEVER)
    if spaces.discrete:
        return Categorical(logits=logits, validate_args=False)
    return MultiCategorical(logits, spaces.choices)


def thresholds(log_probs: NDArray[Any]) -> NDArray[np.float64]:
    """Cumulative probabilities (actions − 1, …): an action is how many lie below a uniform draw.

    Dividing by the total makes them exactly 1 before masked last actions, which no draw reaches.
    """
    by_action = log_probs.transpose(-1, *range(log_probs.ndim - 1))
    sums = np.exp(by_action, dtype=np.float64, order="C").cumsum(0)
    shares: NDArray[np.float64] = sums[:-1] / sums[-1]
    return shares


def choose(
    log_probs: NDArray[Any], choices: Sequence[int], rng: np.random.Generator
) -> NDArray[np.int64]:
    """One index for each choice (…, len(choices)), from log-probabilities (…, Σ choices)."""
    picks, start = np.empty((*log_probs.shape[:-1], len(choices)), np.int64), 0
    for index, count in enumerate(choices):
        below = thresholds(log_probs[..., start : start + count]) <= rng.random(picks.shape[:-1])
        picks[..., index], start = below.sum(0), start + count
    return picks


def centre(distribution: Distribution) -> Tensor:
    """The mode; of a transformed distribution, which has none, that of its base, transformed."""
    if isinstance(distribution, TransformedDistribution):
        moved: Tensor = ComposeTransform(distribution.transforms)(centre(distribution.base_dist))
        return moved
    if isinstance(distribution, Independent):
        return centre(distribution.base_dist)
    return distribution.mode


def sample(distribution: Distribution, rng: np.random.Generator) -> NDArray[Any]:
    """`distribution.sample()`, drawn from `rng`. Torch's global generator is left as it was."""
    base = distribution.base_dist if type(distribution) is Independent else distribution
    if type(base) is Categorical:
        logits = base.logits.numpy(force=True)
        return choose(logits, logits.shape[-1:], rng)[..., 0]
    if type(base) is MultiCategorical:
        return choose(base.logits.numpy(force=True), base.choices, rng)
    if type(base) is Normal:
        mean, std = base.loc.numpy(force=True), base.scale.numpy(force=True)
        return np.asarray(mean + std * rng.standard_normal(mean.shape), mean.dtype)
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(int(rng.integers(2**63)))
        return distribution.sample().numpy(force=True)
