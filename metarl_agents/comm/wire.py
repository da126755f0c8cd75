"""DIAL's channel in training: a switch that holds real numbers, and passes gradients back.

The env is still played, with the same messages rounded to bits. Its observations say who is in the
room, and so who hears whom; only the one-hot switch that they show is replaced.
"""

import numpy as np

from metarl_agents.comm.layout import Floats, Indices, Layout, whole_bits


class Wire:
    def __init__(self, layout: Layout, games: int, noise: float, rng: np.random.Generator) -> None:
        count, bits = layout.config.num_messages, layout.message_bits
        self.columns = slice(1, 1 + count)
        """Where an observation shows the switch."""
        self._noise, self._rng = noise, rng
        self._is_set = (np.arange(count)[:, None] >> np.arange(bits)) & 1 == 1  # (messages, bits)
        self._rounded = np.zeros(games, np.intp)
        self._settings = [np.zeros((games, bits), np.float32)]  # the switch on each morning

    def hear(self, games: Indices, observations: Floats) -> Floats:
        """The occupants' soft view of the switch: Π over bits of b, or 1 − b where a bit is 0."""
        shown = observations[:, self.columns]
        expected = np.arange(len(self._is_set)) == self._rounded[games, None]
        if not np.array_equal(shown, expected) or (np.diff(games) == 0).any():
            raise ValueError(
                "DIAL needs observations that begin as the riddle's do: 1 for the one agent in the "
                "room, then the last message one-hot; this env's do not. RIAL takes any observations"
            )
        return self._soft(self._settings[-1][games])

    def send(self, games: Indices, logits: Floats) -> Indices:
        """Set each switch to sigmoid(logits + noise); return that rounded, for the env."""
        noisy = logits + self._noise * self._rng.standard_normal(logits.shape, np.float32)
        setting = self._settings[-1].copy()
        setting[games] = 0.5 + 0.5 * np.tanh(0.5 * noisy)
        self._settings.append(setting)
        self._rounded[games] = rounded = whole_bits(noisy)
        return rounded

    def backward(self, day: int, games: Indices, d_heard: Floats) -> Floats:
        """From the gradient of what was heard on `day` to that of the logits last sent in `games`.

        ∂ heard[m] / ∂ logit[k] = heard[m] · (bit k of m − b[k]).
        """
        bits = self._settings[day][games]
        weighted = d_heard * self._soft(bits)
        gradient: Floats = weighted @ self._is_set - weighted.sum(1, keepdims=True) * bits
        return gradient

    def _soft(self, bits: Floats) -> Floats:
        soft: Floats = np.where(self._is_set, bits[:, None], 1 - bits[:, None]).prod(2)
        return soft
