"""`MAML`, `RIAL`, `DIAL` and `load`: an algorithm's trainer with the training loop and saving."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from metarl_agents.algorithms import shipped_agents
from metarl_agents.runs import loop
from metarl_agents.runs.environments import env_of, plan_run
from metarl_agents.runs.folder import CHECKPOINT, CHECKPOINT_SECONDS, claim, read_run
from metarl_agents.runs.metrics import Metrics
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.run import Run, torch_threads
from metarl_agents.runs.tracking import Callback
from metarl_envs.checks import one_of, whole
from metarl_envs.files import StrPath, blaming, expanded

if TYPE_CHECKING:
    import gymnasium as gym

    from metarl_agents.comm.team import Team
    from metarl_agents.comm.trainer import DIALTrainer, RIALTrainer
    from metarl_agents.maml.acting import AdaptedPolicy, BatchPolicy
    from metarl_agents.maml.policies import CategoricalMLPPolicy, NormalMLPPolicy
    from metarl_agents.maml.trainer import MAMLTrainer


class Agent:
    """An algorithm on an env.

    `settings` are fields of the algorithm's config. The rest are those that learn best on `env`,
    or with `preset="reference"` those of the algorithm's paper.
    """

    algorithm: ClassVar[str]

    def __init__(self, env: Any, *, preset: str = "default", **settings: Any) -> None:
        if isinstance(env, str):
            raise TypeError(
                f"{type(self).__name__} takes an env, not the id {env!r}; make it first"
            )
        self._run = Run(plan_run(self.algorithm, env, preset, settings), env)

    @property
    def config(self) -> Any:
        """Every setting, as a frozen dataclass."""
        return self._run.trainer.config

    @property
    def iteration(self) -> int:
        """How many iterations have been trained."""
        return self._run.trainer.iteration

    @property
    def metrics(self) -> Metrics:
        """Iterate for one dict an iteration."""
        return self._run.metrics

    @property
    def record(self) -> RunRecord:
        """What `config.json` holds: the env, the settings and the command that made the agent."""
        return self._run.record

    def learn(
        self,
        iterations: int | None = None,
        *,
        out: StrPath | None = None,
        callback: Callback | None = None,
        progress: bool = False,
        tensorboard: bool = False,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        threads: int = 1,
    ) -> Self:
        """Train to the end of the run, or `iterations` more.

        Args:
            iterations: How many more to train, whether or not the run has ended.
            out: A run folder to keep up to date. If the same call was interrupted, it resumes.
            callback: Receives each iteration's metrics as a dict.
            progress: Show a progress bar on standard error.
            tensorboard: Also write the metrics for TensorBoard, under `out`.
            checkpoint_seconds: The time between checkpoints in `out`.
            threads: Torch threads. More than one pays only for large networks.
        """
        loop.learn(
            self._run,
            None if iterations is None else self.iteration + whole("iterations", iterations, 0),
            out=out,
            callback=callback,
            progress=progress,
            tensorboard=tensorboard,
            checkpoint_seconds=checkpoint_seconds,
            threads=threads,
        )
        return self

    def summary(self) -> dict[str, float]:
        """The agent's scores as it stands, beside the exact optimum where there is one."""
        with torch_threads():
            return self._run.trainer.summary()

    def save(self, path: StrPath, *, slim: bool = False) -> None:
        """Write a run folder: a new or empty one, or one that holds an earlier stage of this run.

        `slim` leaves out the optimiser and most of the metrics, for an agent to pass on.
        """
        with claim(path, self.record) as folder:
            stored = folder.stored
            if slim and stored is not None and stored.iteration != self.iteration:
                raise FileExistsError(f"{path} holds a run; a slim copy needs a folder of its own")
            snapshot = self._run.snapshot(slim)
            if stored and stored.iteration == self.iteration and stored.summary is not None:
                snapshot = replace(snapshot, summary=stored.summary, picture=stored.picture)
            folder.write(snapshot)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.record.env}, iteration {self.iteration}>"


class MAML(Agent):
    """Model-agnostic meta-learning, on any Gymnasium env with `sample_tasks` and `set_task`."""

    algorithm = "maml"

    @property
    def trainer(self) -> "MAMLTrainer":
        return cast("MAMLTrainer", self._run.trainer)

    @property
    def policy(self) -> "CategoricalMLPPolicy | NormalMLPPolicy":
        """The meta-learned network, before any adaptation."""
        return self.trainer.policy

    def adapt(
        self,
        env: "gym.Env[Any, Any]",
        steps: int | None = None,
        episodes: int | None = None,
        seed: int | None = None,
    ) -> "AdaptedPolicy":
        """A policy with `act(observation)`, after `steps` gradient steps on episodes of `env`.

        `steps` and `episodes` (a step) default to those of training. This agent is unchanged.
        """
        with torch_threads():
            return self.trainer.adapt(env, steps, episodes, seed)

    def adapt_batch(
        self, envs: Any, num_tasks: int, steps: int | None = None, seed: int = 0
    ) -> "BatchPolicy":
        """Adapt to many tasks at once: `envs` is a SAME_STEP vector env of equal runs of lanes."""
        with torch_threads():
            return self.trainer.adapt_batch(envs, num_tasks, steps, seed)


class RIAL(Agent):
    """Reinforced inter-agent learning, on the switch riddle or any cooperative `ParallelEnv`."""

    algorithm = "rial"

    @property
    def trainer(self) -> "RIALTrainer":
        return cast("RIALTrainer", self._run.trainer)

    def team(self) -> "Team":
        """The trained team: `reset()` before each game, then `act(observations)`."""
        return self.trainer.team()


class DIAL(Agent):
    """Differentiable inter-agent learning, on the switch riddle."""

    algorithm = "dial"

    @property
    def trainer(self) -> "DIALTrainer":
        return cast("DIALTrainer", self._run.trainer)

    def team(self) -> "Team":
        """The trained team: `reset()` before each game, then `act(observations)`."""
        return self.trainer.team()


_AGENTS: dict[str, type[Agent]] = {cls.algorithm: cls for cls in (MAML, RIAL, DIAL)}


def _find(source: StrPath) -> Path:
    shipped, path = shipped_agents(), expanded(source)
    if source in shipped:
        return shipped[str(source)]
    if path.is_file():
        raise NotADirectoryError(f"{path} is a file; give the run folder itself")
    if not path.exists():
        folders = sorted(str(config.parent) for config in path.parent.glob("*/config.json"))
        try:
            one_of("run folder or shipped agent", str(source), [*shipped, *folders[:20]])
        except ValueError as error:
            raise FileNotFoundError(str(error)) from None
    return path


def load(source: StrPath, env: Any = None, *, device: str = "cpu") -> Any:
    """Open a run folder, or a shipped agent by name, as a `MAML`, `RIAL` or `DIAL`.

    An agent trained on a wrapped or third-party env acts without it, but needs it as `env` to
    train further. A shipped name comes first; write `./name` for a folder that is called the same.
    """
    folder = _find(source)
    stored = read_run(folder)
    record = replace(stored.record, settings={**stored.record.settings, "device": device})
    run = Run(record, env_of(stored, env, folder))
    with blaming(folder / CHECKPOINT):
        run.restore(stored)
    agent = object.__new__(_AGENTS[record.algorithm])
    agent._run = run
    return agent
