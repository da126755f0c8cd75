"""Layers whose first weights come from a NumPy generator, and the check of a user's encoder."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Linear(nn.Linear):
    """Weights of deviation `gain` / √inputs from `rng`; torch's global generator is not used."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float) -> None:
        super().__init__(inputs, outputs, device="cpu", dtype=torch.float32)
        with torch.no_grad():
            weights = rng.normal(0, gain / inputs**0.5, (outputs, inputs))
            self.weight.copy_(torch.from_numpy(weights))
            self.bias.zero_()

    def reset_parameters(self) -> None:
        pass


class LSTM(nn.LSTM):
    """A seeded LSTM of one layer. On a CPU torch trains it about twice as fast as a GRU."""

    def __init__(self, inputs: int, size: int, rng: np.random.Generator) -> None:
        super().__init__(inputs, size, device="cpu", dtype=torch.float32)
        weights = dict(self.named_parameters())
        # Units start with time constants from 2 to 100 steps (chrono initialisation).
        forget = np.log(np.geomspace(1, 100, size))
        biases = np.concatenate([-forget / 2, forget, np.zeros(2 * size)])
        starts = {
            "weight_ih_l0": rng.normal(0, inputs**-0.5, (4 * size, inputs)),
            "weight_hh_l0": rng.normal(0, 0.5 * size**-0.5, (4 * size, size)),
            "bias_ih_l0": biases,
            "bias_hh_l0": np.zeros(4 * size),
        }
        with torch.no_grad():
            for name, start in starts.items():
                weights[name].copy_(torch.from_numpy(start))

    def forward(self, inputs: Tensor, state: Any = None) -> Any:  # type: ignore[override]
        if len(inputs) > 1 or state is None:
            return super().forward(inputs, state)
        # One step, as in acting. The fused kernel would first repack all the weights.
        weights: Any = (self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0)
        hidden, cell = torch.lstm_cell(inputs[0], (state[0][0], state[1][0]), *weights)
        return hidden[None], (hidden[None], cell[None])

    def reset_parameters(self) -> None:
        pass


def encoder_size(encoder: nn.Module, observation_size: int) -> int:
    """How many numbers a user's `encoder=` gives for an observation. It is tried on a copy."""
    wanted = f"encoder must be an nn.Module from (rows, {observation_size}) to (rows, any)"
    if not isinstance(encoder, nn.Module):
        raise TypeError(f"{wanted}, got {encoder!r}")
    try:
        with torch.no_grad():
            rows = torch.zeros(2, observation_size, dtype=torch.float32, device="cpu")
            features = copy.deepcopy(encoder).cpu().eval()(rows)
    except RuntimeError as error:
        raise ValueError(f"{wanted}, but it raised: {error}") from error
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        raise ValueError(f"{wanted}, but two rows gave {getattr(features, 'shape', features)!r}")
    return features.shape[1]
