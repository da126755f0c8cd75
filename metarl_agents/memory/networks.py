"""What the policies of RL² and RL³ share: seeded layers, and a memory that can be replaced."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


class Policy(nn.Module):
    """`forward(inputs, state, cleared)` gives outputs, what the critic needs, and the next state.

    Tensors are (steps, trials, …). A state of None is an empty memory, and `cleared` empties it
    before the steps where it is True. Outputs are logits, or means beside `log_std`.
    """

    memory: nn.Module | None
    log_std: Tensor | None
    cooling: Tensor
    """Multiplies the logits. It grows as training ends, since PPO is slow to give up noise."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("cooling", torch.ones((), dtype=torch.float32))

    def values(self, inputs: tuple[Tensor, ...], outputs: Tensor, hidden: Tensor) -> Tensor:
        """The critic. It is apart from `forward` so that acting does not pay for it."""
        raise NotImplementedError


def prepare_memory(memory: nn.Module, default: int) -> tuple[int, int]:
    """Turn off its dropout, and give the widths that `memory` reads and gives, or refuse it."""
    contract = (
        "memory must be a torch module like nn.GRU: forward(inputs, state) takes (steps, trials,"
        " input_size) and None or its last state, and returns (steps, trials, size) and its state"
    )
    if not isinstance(memory, nn.Module):
        raise TypeError(f"{contract}; got {memory!r}")
    for layer in memory.modules():
        # Dropout would change the policy between acting and learning. cuDNN needs train mode.
        layer.training = isinstance(layer, nn.RNNBase) and not layer.dropout
    size = getattr(memory, "input_size", default)
    device = next(memory.parameters(), torch.zeros((), device="cpu")).device
    inputs = torch.arange(6.0 * size, device=device).sin().reshape(3, 2, size)
    try:
        with torch.no_grad():
            together, _ = memory(inputs, None)
            first, state = memory(inputs[:1], None)
            in_turn = torch.cat([first, memory(inputs[1:], state)[0]])
            fits = together.shape[:-1] == (3, 2) and torch.allclose(together, in_turn, 1e-3, 1e-4)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise TypeError(f"{contract}; on inputs of width {size} it raised: {error}") from error
    if not fits:
        raise ValueError(
            f"{contract}; this one answers otherwise when the steps come in two parts,"
            " as one that is batch_first, looks ahead or drops its state does"
        )
    return size, together.shape[-1]


def recall(
    memory: nn.Module, inputs: Tensor, state: Any, cleared: Tensor | None
) -> tuple[Tensor, Any]:
    """Run `memory` over `inputs`, zeroing a trial's state before the steps that are `cleared`."""
    if cleared is None:
        outputs, state = memory(inputs, state)
        return outputs, state
    cuts = sorted({0, *cleared.any(dim=1).nonzero()[:, 0].tolist(), len(inputs)})
    pieces = []
    for first, last in pairwise(cuts):
        piece, state = memory(inputs[first:last], _without(state, cleared[first]))
        pieces.append(piece)
    return torch.cat(pieces), state


def _without(state: Any, trials: Tensor) -> Any:
    if state is None or trials.all():
        return None
    if not trials.any():
        return state
    if isinstance(state, tuple):
        return tuple(_without(part, trials) for part in state)
    if not isinstance(state, Tensor) or state.ndim != 3 or state.shape[1] != len(trials):
        raise TypeError(
            "where episodes differ in length, clear_memory needs a memory whose state is one or"
            " a tuple of tensors (layers, trials, size) that start at 0, as nn.GRU's is"
        )
    return state * ~trials[:, None]
