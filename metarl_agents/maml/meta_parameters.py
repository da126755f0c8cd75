"""What is meta-learned: the policy's parameters, and the sizes of the inner steps."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.calibration import calibrate
from metarl_agents.maml.config import FamilyConfig
from metarl_agents.maml.network import CONTEXT, Network
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.policies import is_built_in_mlp, policy_for
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.states import check_tensors

SCALES, CALIBRATION, SHARE = "log_step_scales", "step_calibration", "immediate_share"


class MetaParameters:
    """A policy, the given one or else an MLP, and the `extras` that are saved beside it.

    For each of `names`, `step_calibration` has the measured step size, and `log_step_scales` the
    logarithm of a learned factor on it, in a row for each inner step.
    """

    def __init__(
        self, policy: nn.Module | None, spaces: Spaces, config: FamilyConfig, context_size: int = 0
    ) -> None:
        self.spaces, self.config, self.built_in = spaces, config, policy is None
        if policy is None:
            function = {"relu": torch.relu, "tanh": torch.tanh}[config.nonlinearity]
            with torch.device("cpu"):
                shape = config.hidden_sizes, function
                policy = policy_for(spaces, *shape, seed=config.seed, extra_inputs=context_size)
            # The first episodes are then noise alone. But a context needs a way to the actions.
            if config.inner_kl is not None and not (spaces.choices or context_size):
                nn.init.zeros_(policy.get_parameter("mu.weight"))
        elif not isinstance(policy, nn.Module):
            raise TypeError(f"policy must be an instance of torch.nn.Module, got {policy!r}")
        self.policy = policy.to(config.device)
        like = next(policy.parameters(), torch.zeros((), device=config.device))
        self.context = {CONTEXT: like.new_zeros(context_size)} if context_size else {}
        self.names: list[str] = []
        self.extras: dict[str, Tensor] = {}
        self._shapes: object = None
        self._structure: object = None

    def refresh(self) -> bool:
        """Notice what was done to the policy since the last call. True if it has other tensors."""
        self.policy.eval()
        self.tensors: dict[str, Tensor] = dict(self.policy.named_parameters()) | self.context
        # Weights, biases, then the rest: the order of the columns in stored runs.
        names = sorted(self.tensors, key=lambda n: -2 * n.endswith("weight") - n.endswith("bias"))
        if not any(self.tensors[name].requires_grad or name == CONTEXT for name in names):
            raise ValueError("the policy has no parameter with requires_grad=True to adapt")
        shapes = {name: self.tensors[name].shape for name in names}
        if renewed := shapes != self._shapes:
            self.names, self._shapes, zeros = names, shapes, self.tensors[names[0]].new_zeros
            scales = zeros(self.config.inner_steps, len(names))
            self.extras = {SCALES: scales.requires_grad_(self.config.inner_kl is not None)}
            if self.config.inner_kl is not None:
                self.extras[CALIBRATION] = zeros(len(names))
            if (share := self.config.immediate_share) is not None:
                self.extras[SHARE] = (zeros(()) + share).requires_grad_()
        parts = [(id(m), id(type(m).forward), *m._forward_hooks) for m in self.policy.modules()]
        if (structure := (parts, is_built_in_mlp(self.policy))) != self._structure:
            self.network = Network(self.policy, self.spaces, self.start(1, names[:1]))
            self._structure = structure
        return renewed

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The names of the parameters that match any of `patterns` and are not frozen."""
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in self.names):
                raise ValueError(
                    f"{pattern!r} in inner_parameters matches none of {', '.join(self.names)}"
                )
        matches = (name for name in self.names if any(fnmatchcase(name, p) for p in patterns))
        if not (names := [name for name in matches if self.tensors[name].requires_grad]):
            raise ValueError(f"every parameter that would adapt is frozen: {', '.join(patterns)}")
        return names

    def learned(self) -> dict[str, Tensor]:
        """What the outer step moves."""
        every = (self.tensors | self.extras).items()
        return {name: tensor for name, tensor in every if tensor.requires_grad}

    def start(
        self, count: int, adapting: Sequence[str], differentiable: bool = False
    ) -> TaskPolicies:
        """`count` policies before adaptation. Unless `differentiable`, they are a copy."""
        shared = self.tensors | dict(self.policy.named_buffers())
        if not differentiable:
            shared = {name: tensor.detach().clone() for name, tensor in shared.items()}
        return TaskPolicies(count, tuple(adapting), shared, differentiable)

    def step_scales(self, index: int) -> Tensor:
        """For each of `names`, in inner step `index`. Steps past training keep the last's."""
        scales = self.extras[SCALES][min(index, self.config.inner_steps - 1)].exp()
        return scales * self.extras.get(CALIBRATION, 1)

    @property
    def immediate_share(self) -> Tensor:
        return self.extras.get(SHARE, self.extras[SCALES].new_zeros(()))

    def calibrate(self, batch: Batch) -> None:
        """Measure the step sizes for `inner_kl`, unless that is done or `batch` has no signal."""
        if self.config.inner_kl is None or self.extras[CALIBRATION].any():
            return
        start = self.start(batch.played_by.count, self.names)
        measured = calibrate(start, batch, self.config.inner_kl)
        if measured.isfinite().all():
            self.extras[CALIBRATION] = measured

    def state_dict(self) -> dict[str, Any]:
        tensors = {**self.policy.state_dict(), **self.extras}
        return {name: tensor.detach().cpu().clone() for name, tensor in tensors.items()}

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        tensors = {**self.policy.state_dict(), **self.extras}
        check_tensors(state, tensors)
        for name, tensor in tensors.items():
            tensor.copy_(state[name])
