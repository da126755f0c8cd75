"""Arrays and a JSON header as one safetensors file, with a checksum over both."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from metarl_envs.files import check_size
from metarl_envs.limits import MAX_FILE_BYTES

Arrays = Mapping[str, NDArray[Any]]

_KEY = "metarl"  # one key, since safetensors writes several in no fixed order


def _checksum(header: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def encode(header: Mapping[str, Any], arrays: Arrays) -> bytes:
    # safetensors copies an array's memory as it lies, whatever the strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({"header": header, "sha256": _checksum(header, dense)})
    return safetensors.numpy.save(dense, metadata={_KEY: text})


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    """The header and arrays of a file that `encode` wrote and nobody has changed."""
    check_size(path, path.stat().st_size, MAX_FILE_BYTES)
    data = path.read_bytes()  # once, and not mapped: a running trainer may replace the file
    try:
        arrays = safetensors.numpy.load(data)
        length = int.from_bytes(data[:8], "little")  # `load` has checked it, but drops the metadata
        stored = json.loads(json.loads(data[8 : 8 + length])["__metadata__"][_KEY])
        header, checksum = dict(stored["header"]), stored["sha256"]
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short, damaged or not a checkpoint ({error})") from error
    if _checksum(header, arrays) != checksum:
        raise ValueError(f"{path} was edited or damaged: its checksum does not match")
    return header, arrays
