"""What an agent on a grid sees of the square of cells around it."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from metarl_envs.arrays import Array, concatenate, take


class Sight:
    """Cells are numbered as listed. One more number, `nowhere`, sees zeros and is not seen.

    An observation is some columns of the game's own, how many agents are on each visible cell,
    and then each of those cells one-hot, with a last column for one that is not listed.
    """

    def __init__(self, cells: Sequence[tuple[int, int]], vision: int, own_columns: int) -> None:
        numbers, self.nowhere = {cell: number for number, cell in enumerate(cells)}, len(cells)
        square = list(product(range(-vision, vision + 1), repeat=2))
        self._stride, self._own = len(cells) + 1, own_columns
        self._counted = own_columns + len(square)
        visible = np.zeros((self._stride, len(square), self._stride), np.float32)
        for viewer, (row, column) in enumerate(cells):
            seen = [numbers.get((row + down, column + right), -1) for down, right in square]
            visible[viewer, range(len(square)), seen] = 1
        self._views = np.pad(visible.reshape(self._stride, -1), [(0, 0), (self._counted, 0)])
        self.size = self._views.shape[1]
        visible[..., self.nowhere] = 0
        self.shown = visible.transpose(2, 0, 1).reshape(-1, len(square)).copy()
        """Row `cell * (nowhere + 1) + viewer`: 1 where the viewer's square has that cell."""

    def observations(self, own: Array, viewers: Array, agents: Array) -> Array:
        """([games,] viewers, size), from stacks of cells and `own` ([games,] viewers, columns)."""
        counts = take(self.shown, agents[:, None] * self._stride + viewers).sum(0).swapaxes(0, -2)
        rows = take(self._views, viewers.T)
        if not isinstance(rows, np.ndarray):
            return concatenate([own, counts, rows[..., self._counted :]])
        # The rows are a new array with room for the rest, which spares NumPy a copy of them all.
        rows[..., : self._own], rows[..., self._own : self._counted] = own, counts
        return rows
