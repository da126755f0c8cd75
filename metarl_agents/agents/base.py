"""What every agent shares: the training loop and saving."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from metarl_agents.registry import find_algorithm
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.running import State
from metarl_agents.runs import loop
from metarl_agents.runs.behaviour import fingerprint
from metarl_agents.runs.environments import plan_run
from metarl_agents.runs.folder import CHECKPOINT_SECONDS, claim
from metarl_agents.runs.inputs import check_inputs
from metarl_agents.runs.metrics import Metrics
from metarl_agents.runs.modules import module_names, split_modules
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.run import Run, torch_threads
from metarl_agents.runs.settings import setting_names
from metarl_agents.runs.tracking import Callback
from metarl_envs.checks import whole
from metarl_envs.files import StrPath


class Agent:
    """An algorithm on an env. `Agent(env, algorithm=Mine)` trains a class of your own.

    Args:
        env: The env itself, or a function of no arguments that makes one.
        preset: "default" for the settings that learn best, "reference" for the paper's.
        lanes: The most envs that are played at once.
        workers: Processes to play them in, if `env` is a function. No result depends on it.
        settings: Fields of the algorithm's config, and its modules, such as `policy=`.
    """

    algorithm: ClassVar[Any] = None
    """In a subclass: the name or the class of its algorithm."""

    def __init__(
        self, env: Any, *, algorithm: Any = None, preset: str = "default", **settings: Any
    ) -> None:
        kind = type(self).__name__
        if (algorithm is None) == (self.algorithm is None):
            needs = "takes no algorithm" if algorithm else "needs one"
            raise TypeError(f"{kind} {needs}; write Agent(env, algorithm=Mine)")
        if isinstance(env, str):
            raise TypeError(f"{kind} takes an env, not the id {env!r}; make it first")
        found = find_algorithm(algorithm or self.algorithm)
        of_run = {"lanes", "workers"}.difference(setting_names(found.config)) & settings.keys()
        playing = {key: settings.pop(key) for key in of_run}
        modules, settings = split_modules(found, settings)
        source = EnvSource(env, **playing)
        record = plan_run(found, source.env, preset, settings, modules)
        lanes = None if playing.get("lanes") is None else source.lanes
        self._run = Run(found, replace(record, lanes=lanes), source, modules)

    @property
    def trainer(self) -> Any:
        """The algorithm's own object. Its public attributes are the agent's too."""
        self._run.check_weights()
        return self._run.trainer

    @property
    def config(self) -> Any:
        """Every setting, as a dataclass."""
        return self._run.config

    @property
    def iteration(self) -> int:
        """How many iterations have been trained."""
        return self._run.iteration

    @property
    def env_steps(self) -> int | None:
        """The env steps that training took; None for a run from before they were counted."""
        return None if self.record.began_in_format == 1 else self._run.env_steps

    @property
    def finished(self) -> bool:
        """Whether it has trained for as long as was last asked."""
        return self._run.reached(*self.record.limits)

    @property
    def metrics(self) -> Metrics:
        """Iterate or index for one dict an iteration."""
        return self._run.metrics

    @property
    def curves(self) -> tuple[str, ...]:
        """The metrics that show its progress, the main one first."""
        return self._run.curves

    @property
    def record(self) -> RunRecord:
        """What `config.json` holds: the env, the settings and the command that made the agent."""
        return self._run.record

    def statistics(self) -> State:
        """The running statistics of wrappers such as `NormalizeObservation`, for `rl.running`."""
        return self._run.statistics()

    def method(self) -> dict[str, Any]:
        """All that defines the agent but its seed. Runs that are equal in this may be pooled."""
        behaviours = self._run.known_behaviours()
        run, record = self._run, self.record
        method = record.identity(run.algorithm) | {"iterations": self.config.iterations}
        method |= fingerprint(behaviours)
        budget = record.stop_at_env_steps
        as_planned = run.finished and record.stop_at is None
        if budget is not None and run.env_steps >= budget:  # iterations then vary with the seed
            method["trained for"] = f"{budget} env steps"
        elif not as_planned and run.iteration != self.config.iterations:
            method["trained for"] = f"{run.iteration} iterations"
        extras = {"code": record.code, "earlier plans": record.earlier_plans}
        del method["seed"]
        return method | {key: str(value) for key, value in extras.items() if value}

    def check_inputs(self, env: Any) -> str:
        """Raise `ValueError` if the observations or actions of `env` mean something else to it.

        Returns "" for the env that it was trained on, and otherwise a few words on the shift.
        """
        return check_inputs(self._run, env)

    def learn(
        self,
        iterations: int | None = None,
        *,
        env_steps: int | None = None,
        out: StrPath | None = None,
        callback: Callback | None = None,
        progress: bool = False,
        tensorboard: bool = False,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        threads: int = 1,
    ) -> Self:
        """Train to the end of the run, or `iterations` more, or to a budget of `env_steps`.

        Args:
            iterations: How many more to train, whether or not the run has ended.
            env_steps: Stop with the iteration in which the run's total reaches this.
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
            env_steps,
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
            return self._run.scores()

    def save(self, path: StrPath, *, slim: bool = False) -> None:
        """Write a run folder: a new or empty one, or one that holds an earlier stage of this run.

        `slim` leaves out the optimiser and most of the metrics, for an agent to pass on.
        """
        self._run.known_behaviours()
        with torch_threads(), claim(path, self.record, self._run.algorithm) as folder:
            stored = folder.stored
            if slim and stored is not None and stored.iteration != self.iteration:
                raise FileExistsError(f"{path} holds a run; a slim copy needs a folder of its own")
            snapshot = self._run.snapshot(slim)
            if stored and stored.iteration == self.iteration and stored.summary is not None:
                snapshot = replace(snapshot, summary=stored.summary, picture=stored.picture)
            folder.write(snapshot)

    def close(self) -> None:
        """End the worker processes and close the envs made for lanes. They return when needed."""
        self._run.source.close()

    if not TYPE_CHECKING:  # a type checker must still flag a misspelt name

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)
            # `step` and the state are the run's to call: it counts and records them.
            own = name in ("step", "state_dict", "load_state_dict")
            if own or self._run.algorithm.built_in or not hasattr(self._run.trainer, name):
                raise AttributeError(f"{self._run.algorithm.title} has no attribute {name!r}")
            return getattr(self.trainer, name)

        def __setattr__(self, name: str, value: Any) -> None:
            """Refuse what would look like a change to the run, and only hang on this object."""
            if not (name.startswith("_") or hasattr(type(self), name) or "_run" not in vars(self)):
                algorithm = self._run.algorithm
                keywords = "env", "lanes", "workers", *setting_names(algorithm.config)
                if name in keywords or name in module_names(algorithm):
                    raise AttributeError(
                        f"{name} cannot be assigned; give it when making the agent, as {name}=..."
                    )
                if not algorithm.built_in and hasattr(self._run.trainer, name):
                    setattr(self.trainer, name, value)
                    return
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<{self._run.algorithm.title} on {self.record.env}, iteration {self.iteration}>"
