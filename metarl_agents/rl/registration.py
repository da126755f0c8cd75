"""Carrying an env's id to another process."""

import os
import socket
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from metarl_envs import DISTRIBUTIONS


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@dataclass(frozen=True)
class Registration:
    """An env id that the user's script registered. A worker does not run that script."""

    specs: dict[str, Any]
    distributions: dict[str, Any]
    made_in: tuple[str, int] = field(default_factory=_process)

    @classmethod
    def of(cls, env: Any) -> "Registration":
        name = getattr(getattr(env.unwrapped, "spec", None), "id", "")
        if name.startswith("metarl/") or name not in gym.registry:
            return cls({}, {})
        spec: Any = gym.registry[name]
        if isinstance(spec.entry_point, str):  # so that a class in the user's file goes along
            spec = replace(spec, entry_point=load_env_creator(spec.entry_point))
        return cls({name: spec}, {name: DISTRIBUTIONS[name]} if name in DISTRIBUTIONS else {})

    def repeat(self) -> None:
        if self.made_in != _process():
            gym.registry.update(self.specs)
            DISTRIBUTIONS.update(self.distributions)
