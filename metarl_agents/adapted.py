"""An algorithm that is a plain class, as an agent."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from metarl_agents.agent import Agent
from metarl_agents.registry import Algorithm
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.metrics import COUNTERS


class Adapted(Agent):
    """Trains `algorithm.trainer(env, config, **modules)`, whose public attributes are its own."""

    def __init__(self, env: Any, algorithm: Algorithm, **keywords: Any) -> None:
        self.__name__ = algorithm.title  # its name in tables
        self._start_run(algorithm, env, keywords)

    def build(self, env: EnvSource, **modules: Any) -> None:
        kind = self._run.algorithm.trainer
        given = env if getattr(kind, "uses_lanes", False) else env.env
        self._trainer = kind(given, self.config, **modules)

    @property
    def trainer(self) -> Any:
        self._run.claim_modules()
        return self._trainer

    @property
    def curves(self) -> tuple[str, ...]:  # type: ignore[override]
        first = (key for row in self.metrics[:1] for key in row if key not in COUNTERS)
        return tuple(getattr(self._trainer, "curves", None) or first)

    @property
    def solved(self) -> bool:
        finished = getattr(self._trainer, "finished", False)
        return bool(finished() if callable(finished) else finished)

    def step(self) -> dict[str, float]:
        metrics: dict[str, float] = self._trainer.step()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = self._trainer.state_dict()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._trainer.load_state_dict(state)

    def scores(self) -> dict[str, float]:
        return getattr(self._trainer, "summary", super().scores)()

    if not TYPE_CHECKING:  # a type checker must still flag a misspelt name

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)
            if not hasattr(self._trainer, name):
                raise AttributeError(f"{self.__name__} has no attribute {name!r}")
            return getattr(self.trainer, name)

        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            own = vars(self)
            if name in own and not name.startswith("_") and hasattr(own.get("_trainer"), name):
                setattr(self._trainer, name, own.pop(name))
