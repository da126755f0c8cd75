"""A distribution as the plain tensors that determine it, which `vmap` and TRPO can work with.

Each form has `kl(new)`, whose Hessian in `new` is diagonal where the two are equal.
"""

from typing import Any, NamedTuple

from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal

from metarl_agents.rl.distributions import NEVER, MultiCategorical


class Choices(NamedTuple):
    """The log-probability of every discrete action, (…, output_size)."""

    log_probs: Tensor

    def log_prob(self, places: Tensor) -> Tensor:
        """Of actions (n, steps, parts), given as places in each of the n flattened tables."""
        taken = self.log_probs.flatten(1).gather(1, places.flatten(1))
        return taken if places.shape[-1] == 1 else taken.view_as(places).sum(-1)

    def kl(self, new: "Choices") -> Tensor:
        """Σ p log(p / q) + (q − p). The last term adds up to 0, and makes the gradient 0 at p."""
        probs = self.log_probs.exp()
        return (probs * (self.log_probs - new.log_probs) + (new.log_probs.exp() - probs)).sum(-1)


class Gaussian(NamedTuple):
    """Independent normal noise. `log_std` broadcasts against `mean` (…, output_size)."""

    mean: Tensor
    log_std: Tensor

    def log_prob(self, actions: Tensor) -> Tensor:
        """Up to a constant."""
        noise = (actions - self.mean) * (-self.log_std).exp()
        return -0.5 * noise.square().sum(-1) - self.log_std.sum(-1)

    def kl(self, new: "Gaussian") -> Tensor:
        shift, shrink = (self.mean - new.mean) * (-new.log_std).exp(), self.log_std - new.log_std
        return 0.5 * shift.square().sum(-1) + (0.5 * (2 * shrink).expm1() - shrink).sum(-1)


class Sampled(NamedTuple):
    """Any other distribution, known by the log-probabilities (…) of the actions that it drew."""

    log_probs: Tensor

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs

    def kl(self, new: "Sampled") -> Tensor:
        """The unbiased estimate r − 1 − log r, for the ratio r of new to old."""
        log_ratios = new.log_probs - self.log_probs
        return log_ratios.expm1() - log_ratios


Outputs = Choices | Gaussian | Sampled


def outputs_of(distribution: Distribution, actions: Tensor) -> Outputs:
    """For one row of `distribution` in each row of `actions` (rows, …).

    A `Normal` or other distribution with several values in a row needs no `Independent` around it.
    """
    base: Any = distribution.base_dist if type(distribution) is Independent else distribution
    if type(base) in (Categorical, MultiCategorical):
        return Choices(base.logits.flatten(1).clamp(min=NEVER))
    if type(base) is Normal:
        return Gaussian(*(part.reshape(len(part), -1) for part in (base.loc, base.scale.log())))
    shaped = actions.reshape(distribution.batch_shape + distribution.event_shape)
    return Sampled(distribution.log_prob(shaped).reshape(len(actions), -1).sum(-1))
