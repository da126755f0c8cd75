"""`torch.optim.RMSprop` with clipping, on flat parameters.

Building any of torch's optimisers imports its compiler, which takes about as long as learning the
three-prisoner riddle.
"""

import torch
from torch import Tensor

SMOOTHING = 0.99


class RMSProp:
    def __init__(self, parameters: Tensor, momentum: float, max_norm: float) -> None:
        self._parameters, self._momentum, self._max_norm = parameters, momentum, max_norm
        self.mean_square = torch.zeros_like(parameters)
        self.velocity = torch.zeros_like(parameters)

    def reset(self) -> None:
        self.mean_square.zero_()
        self.velocity.zero_()

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        """Descend `gradient` (networks, size), which is overwritten; each network clips its own."""
        norms = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        if not norms.isfinite().all():
            raise FloatingPointError("the gradient is not finite")
        gradient.mul_((self._max_norm / (norms + 1e-6)).clamp_(max=1))
        self.mean_square.mul_(SMOOTHING).addcmul_(gradient, gradient, value=1 - SMOOTHING)
        gradient.div_(self.mean_square.sqrt().add_(1e-8))
        torch.add(gradient, self.velocity, alpha=self._momentum, out=self.velocity)
        self._parameters.sub_(self.velocity, alpha=learning_rate)
