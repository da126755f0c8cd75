"""Pickling a run, so that whatever held its env holds the env of the copy, as that env stood."""

import io
import pickle
from typing import Any

import cloudpickle

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.running import layers


def dumps(source: EnvSource, rest: Any) -> bytes:
    """The source knows how to copy its env. In `rest`, it and the env's layers are references."""
    numbers = {id(each): number for number, each in enumerate([source, *layers(source.env)])}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, thing: Any) -> int | None:
            return numbers.get(id(thing))

    file = io.BytesIO()
    cloudpickle.dump(source, file)
    Pickler(file).dump(rest)
    return file.getvalue()


def loads(data: bytes) -> Any:
    """The `rest` of `dumps`. Only `pickle.loads` of an agent comes here, never a run folder."""
    file = io.BytesIO(data)
    source = pickle.load(file)
    shared = [source, *layers(source.env)]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return shared[number]

    return Unpickler(file).load()
