"""DIAL's channel in training: a switch that holds real numbers, and passes gradients back.

The env is still played, with the same messages rounded to bits. Its observations say who is in the
room, and so who hears whom; only the one-hot switch that they show is replaced.
"""

from typing import NamedTuple

import numpy as np

from metarl_agents.comm.config import DIALConfig
from metarl_agents.comm.layout import Floats, Indices, Layout, whole_bits


class _Turn(NamedTuple):
    """One day's occupants: a row for each game that has one."""

    games: Indices
    bits: Floats
    """The switch as it was found."""
    outputs: Floats


class Wire:
    """Each day: `hear`, then `send`. Back through the days: `send_backward`, `hear_backward`."""

    def __init__(self, layout: Layout, config: DIALConfig, rng: np.random.Generator) -> None:
        self._switch, self._config, self._rng = layout.switch, config, rng
        messages = np.arange(config.num_messages)[:, None]
        self._is_set = (messages >> np.arange(layout.message_bits)) & 1 == 1  # (messages, bits)
        self._rounded = np.zeros(config.batch_size, np.intp)
        self._bits = np.zeros((config.batch_size, layout.message_bits), np.float32)
        self._d_logits = np.zeros_like(self._bits)
        self._turns: list[_Turn] = []

    def hear(self, games: Indices, observations: Floats) -> Floats:
        """The occupants' soft view of the switch: Π over bits of b, or 1 − b where a bit is 0."""
        expected = np.arange(len(self._is_set)) == self._rounded[games, None]
        crowded = (games[1:] == games[:-1]).any()
        if crowded or not np.array_equal(observations[:, self._switch], expected):
            raise ValueError(
                "DIAL needs observations that begin as the riddle's do: 1 for the one agent in the "
                "room, then the last message one-hot; this env's do not. RIAL takes any"
            )
        return self._soft(self._bits.take(games, 0))

    def send(self, games: Indices, outputs: Floats) -> Indices:
        """Set each bit to sigmoid(slope · output + noise); return the nearest whole messages."""
        turn = _Turn(games, self._bits.take(games, 0), outputs)
        self._turns.append(turn)
        noise = self._rng.standard_normal(outputs.shape, np.float32)
        logits = self._slope(turn) * outputs + self._config.channel_noise * noise
        self._bits[games] = 0.5 + 0.5 * np.tanh(0.5 * logits)
        before, after = self._rounded[games], whole_bits(logits)
        self._rounded[games] = after
        return after ^ before if self._config.toggle else after

    def send_backward(self, day: int) -> Floats:
        """The gradient of the outputs sent on `day`, once all later days are done."""
        games, bits, outputs = turn = self._turns[day]
        d_logits = self._d_logits.take(games, 0)
        # With toggling, the slope depends on the bit that was found, and so on its sender.
        through_slope = -2 * self._config.message_gain * self._config.toggle
        self._d_logits[games] = through_slope * d_logits * outputs * bits * (1 - bits)
        return d_logits * self._slope(turn)

    def hear_backward(self, day: int, d_heard: Floats) -> None:
        """∂ heard[m] / ∂ logit[k] = heard[m] · (bit k of m − b[k])."""
        games, bits, _ = self._turns[day]
        weighted = d_heard * self._soft(bits)
        self._d_logits[games] += weighted @ self._is_set - weighted.sum(1, keepdims=True) * bits

    def _slope(self, turn: _Turn) -> Floats | float:
        """To toggle, a positive output must push the bit away from where it was."""
        gain = self._config.message_gain
        return gain * (1 - 2 * turn.bits) if self._config.toggle else gain

    def _soft(self, bits: Floats) -> Floats:
        soft: Floats = np.where(self._is_set, bits[:, None], 1 - bits[:, None]).prod(2)
        return soft
