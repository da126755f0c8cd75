"""A network's forward pass, recorded once and then repeated in NumPy.

On a single row a pass is all overhead, and NumPy's is a fifth of torch's. The network stays the one
definition of what is computed, and the tape shares its weights' memory.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from metarl_agents.rl.policies import has_hooks

_KNOWN_CODE = ("metarl_agents.", "torch.nn.")
_FORMS = {"shape", "size", "dim", "ndim", "__len__", "dtype", "device"}
"""Calls whose answers are the same for all tensors of one form."""


def _lstm_cell(inputs: Any, state: Any, w_in: Any, w_back: Any, b_in: Any, b_back: Any) -> Any:
    sums, size = inputs @ w_in.T + state[0] @ w_back.T + (b_in + b_back), w_back.shape[1]
    gates = 0.5 + 0.5 * np.tanh(0.5 * sums)  # the sigmoid, which cannot overflow in this form
    new = gates[..., :size] * np.tanh(sums[..., 2 * size : 3 * size])
    cell = gates[..., size : 2 * size] * state[1] + new
    return gates[..., 3 * size :] * np.tanh(cell), cell


def _layer_norm(values: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    centred = values - np.add.reduce(values, -1, keepdims=True) / shape[0]
    return centred / np.sqrt(centred[..., None, :] @ centred[..., None] / shape[0] + eps)[..., 0]


def _split(values: Any, sizes: Any, dim: int) -> Any:
    return tuple(values[..., a:b] for a, b in pairwise(accumulate(sizes, initial=0)))


def _pad(values: Any, widths: Any, mode: str, value: float) -> Any:
    padded = np.empty((*values.shape[:-1], values.shape[-1] + widths[1]), values.dtype)
    padded.fill(value)
    padded[..., : values.shape[-1]] = values
    return padded


@cache
def _moved(axes: int, source: int, destination: int) -> tuple[int, ...]:
    return np.moveaxis(np.empty(range(axes)), source, destination).shape


def _softmax(values: Any, dim: int) -> Any:
    weights = np.exp(values - np.maximum.reduce(values, dim, keepdims=True))
    return weights / np.add.reduce(weights, dim, keepdims=True)


_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "__getitem__": operator.getitem,
    "add": operator.add,
    "add_": operator.iadd,
    "sub": operator.sub,
    "mul": operator.mul,
    "matmul": operator.matmul,
    "exp": np.exp,
    "square": np.square,
    "rsqrt": lambda values: values**-0.5,
    "addcmul": lambda values, first, second: values + first * second,
    "relu": lambda values, inplace=False: np.maximum(values, 0, out=values if inplace else None),
    "relu_": lambda values: np.maximum(values, 0, out=values),
    "softmax": _softmax,
    "cat": lambda parts, dim=0: np.concatenate(parts, dim),
    "view": np.ndarray.reshape,
    "transpose": np.ndarray.swapaxes,
    "contiguous": np.ascontiguousarray,
    "movedim": lambda values, *axes: values.transpose(_moved(values.ndim, *axes)),
    "flatten": lambda values, a, b: values.reshape(*values.shape[:a], -1, *values.shape[b:][1:]),
    "mT": lambda values: values.swapaxes(-1, -2),
    "linear": lambda values, weight, bias: values @ weight.T + bias,
    "split_with_sizes": _split,
    "pad": _pad,
    "layer_norm": _layer_norm,
    "lstm_cell": _lstm_cell,
}
"""By torch's names, in the forms that our networks use. Any other call is left to torch."""


def _each_leaf(change: Callable[[Any], Any], kind: Any, value: Any) -> Any:
    """`value` with `change` made to each instance of `kind` in it, through tuples and lists."""
    if type(value) in (tuple, list):
        return tuple([_each_leaf(change, kind, part) for part in value])
    return change(value) if isinstance(value, kind) else value


as_arrays = partial(_each_leaf, lambda tensor: tensor.detach().numpy(), Tensor)
as_tensors = partial(_each_leaf, torch.as_tensor, (np.ndarray, np.generic))


def _in_torch(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return as_arrays(function(*as_tensors(arguments), **keywords))


class Tape(TorchFunctionMode):
    """The calls of one pass, on numbered values: the arguments, constants and results."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self._values: list[Any] = [None]
        self._calls: list[tuple[Callable[..., Any], Any, int]] = []
        self._places: dict[int, tuple[int, Tensor]] = {}  # each tensor is kept, so ids stay apart
        self._output, self._whole = 0, True
        self._name(arguments, 0)

    @classmethod
    def record(cls, network: nn.Module, *arguments: Any) -> tuple[Any, "Tape | None"]:
        """What `network` gives, and a tape for arguments of this form if one gives that too.

        A user's own Python, in a class or a hook, may do more than its torch calls show.
        """
        modules = (type(part).__module__ for part in network.modules())
        if has_hooks(network) or not all(name.startswith(_KNOWN_CODE) for name in modules):
            return network(*arguments), None
        with cls(arguments) as tape:
            outputs = network(*arguments)
        tape._output = tape._place(outputs)
        with suppress(TypeError, ValueError):  # a call had options that its NumPy form lacks
            if tape._whole and _close(tape(*as_arrays(arguments)), as_arrays(outputs)):
                return outputs, tape
        return outputs, None

    def __call__(self, *arguments: Any) -> Any:
        """The network's outputs as arrays, for arrays in the place of its tensors."""
        values = self._values
        values[0] = arguments
        for function, read, result in self._calls:
            values[result] = function(*read(values))
        return values[self._output]

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__
        if name not in _FORMS:
            # Any other result, such as that of `item`, may have steered the pass.
            self._whole &= isinstance(result[0] if type(result) is tuple else result, Tensor)
            self._whole &= not any(id(value) in self._places for value in (kwargs or {}).values())
            call = _IN_NUMPY.get(name) or partial(_in_torch, function)
            call = partial(call, **kwargs) if kwargs else call
            self._name(result, self._add(call, [*map(self._place, args)]))
        return result

    def _add(self, function: Callable[..., Any], places: list[int]) -> int:
        index: list[Any] = places if len(places) > 1 else [slice(places[0], places[0] + 1)]
        self._calls.append((function, operator.itemgetter(*index), len(self._values)))
        self._values.append(None)
        return len(self._values) - 1

    def _name(self, value: Any, place: int) -> None:
        """Note where each tensor in `value` is found."""
        if isinstance(value, Tensor):
            self._places[id(value)] = place, value
        elif type(value) in (tuple, list):
            for index, part in enumerate(value):
                self._name(part, self._add(operator.itemgetter(index), [place]))

    def _place(self, value: Any) -> int:
        if id(value) in self._places:
            return self._places[id(value)][0]
        if type(value) in (tuple, list) and any(isinstance(p, Tensor | tuple) for p in value):
            return self._add(lambda *parts: parts, [*map(self._place, value)])
        self._values.append(as_arrays(value))
        return len(self._values) - 1


def _close(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, tuple):
        return all(map(_close, ours, theirs))
    return theirs is None or (ours.shape == theirs.shape and bool(abs(ours - theirs).max() < 1e-3))
