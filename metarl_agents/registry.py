"""The one table of learning algorithms, and what the rest of the package may ask of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from metarl_envs.registry import RIDDLE_ID


class Trainer(Protocol):
    """Built as `Trainer(env, config)`, from the env's spaces alone. It does no I/O."""

    config: Any
    iteration: int
    curves: tuple[str, ...]
    """The metrics to plot. The first is the score on the progress bar."""
    training_only: tuple[str, ...]
    """Prefixes of the state's keys that acting and `load_state_dict` can do without."""

    @property
    def finished(self) -> bool:
        """Whether `config.iterations` are done, or the algorithm's own stop is met."""

    def step(self) -> dict[str, float]:
        """Train one iteration. `FloatingPointError` leaves the state as it was."""

    def summary(self) -> dict[str, float]:
        """Final scores, beside the exact optimum where there is one."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and JSON values, enough to resume bit for bit."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class Algorithm:
    """Where an algorithm's parts are. They are imported on demand: only the trainer needs torch."""

    description: str
    config_name: str
    trainer_name: str
    default_env: str

    @property
    def config(self) -> Any:
        """A frozen dataclass with `seed`, `iterations`, `device` and the classmethod `for_env`."""
        return resolve_name(self.config_name)

    def trainer(self, env: Any, config: Any) -> Trainer:
        trainer: Trainer = resolve_name(self.trainer_name)(env, config)
        return trainer


ALGORITHMS = {
    "maml": Algorithm(
        "learns a policy that adapts to a new task in a few gradient steps",
        "metarl_agents.maml.config:MAMLConfig",
        "metarl_agents.maml.trainer:MAMLTrainer",
        "metarl/TabularMDP-v0",
    ),
    "rial": Algorithm(
        "a team learns what to say by Q-learning",
        "metarl_agents.comm.config:RIALConfig",
        "metarl_agents.comm.trainer:RIALTrainer",
        RIDDLE_ID,
    ),
    "dial": Algorithm(
        "a team learns what to say by gradients through the channel",
        "metarl_agents.comm.config:DIALConfig",
        "metarl_agents.comm.trainer:DIALTrainer",
        RIDDLE_ID,
    ),
}


def shipped_agents() -> dict[str, Path]:
    """The trained agents that come with the package: name -> run folder."""
    configs = sorted(Path(__file__).parent.glob("shipped/*/config.json"))
    return {config.parent.name: config.parent for config in configs}
