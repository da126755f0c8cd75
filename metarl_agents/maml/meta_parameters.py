"""What is meta-learned: the policy's parameters, and the sizes of the inner steps."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from operator import mul
from typing import Any

import torch
from torch import Tensor, nn

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.calibration import calibrate
from metarl_agents.maml.config import FamilyConfig
from metarl_agents.maml.network import CONTEXT, Network
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.policies import is_plain_mlp, policy_for, sharpen
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.states import check_tensors

SCALES, CALIBRATION, OWN_POLICY = "log_step_scales", "step_calibration", "<policy>"
_SHARE, _MOST_RAISED = 0.5, 30


class MetaParameters:
    """A policy, the given one or else an MLP, and the `extras` that are saved beside it.

    `log_step_scales` has a row for each inner step and a column for each of `names`.
    """

    def __init__(
        self, policy: nn.Module | None, spaces: Spaces, config: FamilyConfig, context_size: int = 0
    ) -> None:
        self.spaces, self.config, self.built_in = spaces, config, policy is None
        self.held: list[str] = []
        if policy is None:
            function = {"relu": torch.relu, "tanh": torch.tanh}[config.nonlinearity]
            shape = config.hidden_sizes, function, config.initial_std
            with torch.device("cpu"):
                policy = policy_for(spaces, *shape, config.seed, context_size)
            sharpen(policy, config.hidden_gains, config.seed)
            if config.fixed_exploration:
                # With outputs of zero the first episodes are uniform, or pure noise, whatever the
                # outer step does. So the meta-gradient is right to ignore how they were played.
                last = policy.layer_names[-1]
                self.held = [f"{last}.weight", f"{last}.bias", "sigma"]
                nn.init.zeros_(policy.get_parameter(self.held[0]))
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
            self.extras = {SCALES: scales.requires_grad_(self.config.learn_step_sizes)}
            if self.config.inner_kl is not None:
                self.extras[CALIBRATION] = zeros(2, len(names))
        parts = [(id(m), id(type(m).forward), *m._forward_hooks) for m in self.policy.modules()]
        if (structure := (parts, is_plain_mlp(self.policy))) != self._structure:
            self.network = Network(self.policy, self.spaces)
            self.network.check(self.start(1, names[:1]))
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
        if not (found := [name for name in matches if self.tensors[name].requires_grad]):
            raise ValueError(f"every parameter that would adapt is frozen: {', '.join(patterns)}")
        return found

    def learned(self) -> dict[str, Tensor]:
        """What the outer step moves."""
        every = (self.tensors | self.extras).items()
        return {name: each for name, each in every if each.requires_grad and name not in self.held}

    def start(
        self, count: int, adapting: Sequence[str], differentiable: bool = False
    ) -> TaskPolicies:
        """`count` policies before adaptation. Unless `differentiable`, they are a copy."""
        learned = self.learned() if differentiable else {}
        every = (self.tensors | dict(self.policy.named_buffers())).items()
        shared = {name: each if name in learned else each.detach().clone() for name, each in every}
        return TaskPolicies(self.network, count, tuple(adapting), shared, differentiable)

    def step_sizes(self, index: int, differentiable: bool) -> dict[str, Tensor]:
        """Of inner step number `index`, from 0. Those past training keep the last one's scales."""
        config, scales = self.config, self.extras[SCALES]
        row = (scales if differentiable else scales.detach())[min(index, len(scales) - 1)]
        sizes = row.exp() * (config.inner_step_size * config.step_decay**index)
        if CALIBRATION in self.extras:
            sizes = sizes * self.extras[CALIBRATION][0]
        return dict(zip(self.names, sizes.unbind(), strict=True))

    def units(self, gradient_norms: Sequence[float]) -> list[float]:
        """For each of `learned`, the size of a change that matters as much as any other's.

        In a badly scaled network a hidden layer's gradient can be lost beside the others', and the
        solver would never reach it. Its unit is then raised until it counts.
        """
        names = list(self.learned())
        if CALIBRATION not in self.extras:
            return [1.0] * len(names)
        found = dict(zip(self.names, self.extras[CALIBRATION][1].tolist(), strict=True))
        units = [found.get(name) or 1.0 for name in names]
        least = _SHARE * max(map(mul, units, gradient_norms))
        for index, (name, norm) in enumerate(zip(names, gradient_norms, strict=True)):
            if norm and name in found and not (self.built_in or name in self.network.last_layer):
                units[index] = min(max(units[index], least / norm), _MOST_RAISED * units[index])
        return units

    def calibrate(self, batch: Batch) -> None:
        """Measure the step sizes for `inner_kl`, unless that is done or `batch` has no signal."""
        if self.config.inner_kl is None or self.extras[CALIBRATION].any():
            return
        start, adapting = self.start(batch.count, self.names), batch.played_by.adapting
        kl = self.config.inner_kl / (batch.mean_length if self.config.episode_kl else 1)
        found = calibrate(start, batch, adapting, kl)
        if found.isfinite().all():
            self.extras[CALIBRATION] = found

    @torch.no_grad()
    def soften(self, iteration: int) -> None:
        """Shrink a last layer whose logits are far apart: by small steps that would take long."""
        if iteration and (CALIBRATION not in self.extras or self.extras[CALIBRATION].any()):
            return  # The policy is not new.
        last = [self.tensors[name] for name in self.network.last_layer]
        logits = self.network.run(
            self.start(1, self.names), self.network.probes[None, :, : self.spaces.input_size]
        )[0]
        spread = float(logits.std(-1).mean()) if logits.shape[-1] > 1 else 0.0
        if 2 < spread < 1e20 and all(each.requires_grad for each in last):
            for each in last:
                each /= spread

    def state_dict(self) -> dict[str, Any]:
        tensors = {**self.policy.state_dict(), **self.extras}
        state: dict[str, Any] = {name: t.detach().cpu().clone() for name, t in tensors.items()}
        return state if self.built_in else state | {OWN_POLICY: type(self.policy).__name__}

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.built_in and OWN_POLICY in state:
            raise ValueError(
                f"this run trained its own {state[OWN_POLICY]} as the policy, and a folder holds "
                "no code; give a new one to load, as policy="
            )
        tensors = {**self.policy.state_dict(), **self.extras}
        check_tensors({name: state[name] for name in state if name != OWN_POLICY}, tensors)
        for name, own in tensors.items():
            own.copy_(state[name])
