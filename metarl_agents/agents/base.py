"""What every agent shares: the training loop and saving."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from metarl_agents.runs import loop
from metarl_agents.runs.environments import plan_run
from metarl_agents.runs.folder import CHECKPOINT_SECONDS, claim
from metarl_agents.runs.metrics import Metrics
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.run import Run, torch_threads
from metarl_agents.runs.tracking import Callback
from metarl_envs.checks import whole
from metarl_envs.files import StrPath

if TYPE_CHECKING:
    pass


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
