"""Pickling an agent, so that whatever held its env holds the env of the copy, as that env stood."""

import io
import pickle
from typing import Any

import cloudpickle

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.running import layers


def dumps(source: EnvSource, agent: Any) -> bytes:
    """The source knows how to copy its env. In the agent's attributes, they are references."""
    shared = [agent, source, *layers(source.env)]
    numbers = {id(each): number for number, each in enumerate(shared)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, thing: Any) -> int | None:
            return numbers.get(id(thing))

    file = io.BytesIO()
    cloudpickle.dump(source, file)
    Pickler(file).dump(vars(agent))
    return file.getvalue()


def load_into(agent: Any, data: bytes) -> None:
    """Only `pickle.loads` of an agent comes here, never a run folder."""
    file = io.BytesIO(data)
    source = pickle.load(file)
    shared = [agent, source, *layers(source.env)]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return shared[number]

    vars(agent).update(Unpickler(file).load())
