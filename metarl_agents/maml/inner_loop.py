"""Adaptation: the parameters that it starts from, and one gradient step for every task."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain, repeat

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.heads import CategoricalHead, Head, NormalHead, Product, weighted_ratios
from metarl_agents.maml.networks import NONLINEARITIES, Forward, TaskNetworks
from metarl_agents.maml.policies import MLPPolicy, NormalMLPPolicy
from metarl_agents.maml.task_params import Matrices, TaskParams


class InnerLoop:
    """What is meta-learned: a policy's parameters, and `log_step_scales` (inner steps, tensors).

    As one flat vector they are the weights, the biases, any log deviation, then the scales.
    """

    def __init__(self, policy: MLPPolicy, config: MAMLConfig) -> None:
        self.config = config
        normal = isinstance(policy, NormalMLPPolicy)
        self.head: Head = NormalHead() if normal else CategoricalHead()
        self._layers = len(policy.layer_names)
        names = [f"{layer}.{kind}" for kind in ("weight", "bias") for layer in policy.layer_names]
        names += ["sigma"] if normal else []
        self.params: dict[str, Tensor] = {name: policy.get_parameter(name) for name in names}
        self.params["log_step_scales"] = self.params[names[0]].new_zeros(
            config.inner_steps, len(names)
        )
        self._fixed: list[str] = []
        if config.fixed_exploration:
            # With outputs of zero the first episodes are uniform, or standard normal, whatever
            # the outer step does. So the meta-gradient is right to ignore how they were played.
            self._fixed = [n for n in names if n.split(".")[0] in (policy.layer_names[-1], "sigma")]
            self.assign(self.named(self.without_fixed(self.flat())))

    def flat(self) -> Tensor:
        """A copy of the meta-parameters."""
        return torch.cat([value.detach().ravel() for value in self.params.values()])

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split_with_sizes([value.numel() for value in self.params.values()])
        pairs = zip(self.params.items(), parts, strict=True)
        return {name: part.view_as(value) for (name, value), part in pairs}

    def without_fixed(self, flat: Tensor) -> Tensor:
        """`flat`, after zeroing in place the entries that the outer step must leave alone."""
        for name in self._fixed:
            self.named(flat)[name].zero_()
        return flat

    @torch.no_grad()
    def assign(self, values: Mapping[str, Tensor]) -> None:
        for name, parameter in self.params.items():
            parameter.copy_(values[name])

    def unpack(self, flat: Tensor) -> tuple[TaskParams, Tensor]:
        """The policy's part, shared by all tasks, and the step scales' part."""
        *tensors, log_scales = self.named(flat).values()
        weights = [Matrices(weight) for weight in tensors[: self._layers]]
        return TaskParams(weights, tensors[self._layers :]), log_scales

    def start(self, flat: Tensor) -> tuple[TaskNetworks, Iterator[list[float]]]:
        """The networks before adaptation, and the sizes of as many steps as are wanted.

        Steps beyond those of training keep the scales of the last one.
        """
        params, log_scales = self.unpack(flat)
        config, scales = self.config, log_scales.exp().tolist()
        sizes = (
            [config.inner_step_size * config.step_decay**index * scale for scale in row]
            for index, row in enumerate(chain(scales, repeat(scales[-1])))
        )
        return TaskNetworks(params, NONLINEARITIES[config.nonlinearity]), sizes


class InnerStep:
    """θ′ = θ + sizes × ∇ Σ weights × log π for each task, with the sum over all `blocks`.

    Given `sampled`, the passes of the networks that played the episodes, the objective is
    ProMP's Σ weights × π / π_sampled instead.
    """

    def __init__(
        self,
        networks: TaskNetworks,
        head: Head,
        blocks: Sequence[Batch],
        sizes: Sequence[float],
        sampled: Sequence[Forward] | None = None,
    ) -> None:
        self.blocks, self.sizes = blocks, sizes
        self.networks, self._head = networks, head
        self.forwards: list[Forward] = []
        self._deltas, gradients = [], []
        for index, block in enumerate(blocks):
            forward, weights = networks.forward(block.observations), block.weights
            if sampled is not None:
                old = sampled[index].outputs
                weights = weighted_ratios(head, old, forward.outputs, block.actions, weights)
            at_outputs = head.score(forward.outputs, block.actions, weights)
            gradient, deltas = networks.backward(forward, at_outputs)
            self.forwards.append(forward)
            self._deltas.append(deltas)
            gradients.append(gradient)
        self.gradient = reduce(TaskParams.plus, gradients)
        self.adapted = networks._replace(params=networks.params.plus(self.gradient, sizes))

    def hessian(self, direction: TaskParams, low_variance: bool) -> TaskParams:
        """Each task's inner Hessian times `direction`.

        Where π = π_sampled, ProMP's objective has the plain gradient, but its Hessian gains
        Σ weights × ∇log π ∇log πᵀ: the effect of θ on which episodes are played.
        """
        networks, head = self.networks, self._head

        def of_block(index: int) -> TaskParams:
            block, forward = self.blocks[index], self.forwards[index]
            change = networks.forward_change(forward, direction)
            at_outputs = self._head_hessians[index](change.outputs)
            if low_variance:
                rates = head.log_prob_change(forward.outputs, block.actions, change.outputs)
                at_outputs += head.score(forward.outputs, block.actions, block.weights * rates)
            deltas = self._deltas[index]
            return networks.backward_change(forward, deltas, direction, change, at_outputs)

        return reduce(TaskParams.plus, map(of_block, range(len(self.blocks))))

    @cached_property
    def _head_hessians(self) -> list[Product]:
        return [
            self._head.hessian(forward.outputs, block.actions, block.weights)
            for block, forward in zip(self.blocks, self.forwards, strict=True)
        ]
