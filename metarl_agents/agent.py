"""The base of every algorithm: it trains, saves and resumes whatever a subclass defines."""

import inspect
from abc import ABCMeta
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Self

from metarl_agents.registry import Algorithm, find_algorithm
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.running import State
from metarl_agents.runs import loop, pickling
from metarl_agents.runs.folder import CHECKPOINT_SECONDS
from metarl_agents.runs.hardware import torch_threads
from metarl_agents.runs.inputs import check_inputs
from metarl_agents.runs.metrics import COUNTERS, Metrics
from metarl_agents.runs.modules import made
from metarl_agents.runs.provenance import own_arguments
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.run import Run
from metarl_agents.runs.settings import read_keywords, setting_names
from metarl_agents.runs.tracking import Callback
from metarl_envs.checks import whole
from metarl_envs.files import StrPath


class _AgentType(ABCMeta):
    """Makes `Agent(env, algorithm=Mine)` an agent of that algorithm's class."""

    def __call__(cls, env: Any, *arguments: Any, **keywords: Any) -> Any:
        if cls is Agent:
            if "algorithm" not in keywords or arguments:
                raise TypeError("Agent needs an algorithm; write Agent(env, algorithm=Mine)")
            algorithm = find_algorithm(keywords.pop("algorithm"))
            source, config, modules, limit = read_keywords(algorithm, env, keywords)
            agent = algorithm.make(source, config, modules)
            agent._run.default_limit = limit
            return agent
        agent = super().__call__(env, *arguments, **keywords)
        if cls.__init__ is not Agent.__init__:  # type: ignore[misc]
            call = inspect.signature(agent.__init__).bind(env, *arguments, **keywords)
            call.apply_defaults()
            agent._run.note_arguments(own_arguments(call, agent._run.algorithm))
        return agent


class Agent(metaclass=_AgentType):
    """An algorithm on an env. `Agent(env, algorithm=Mine)` trains a class of your own.

    Args:
        env: The env itself, or a function of no arguments that makes one.
        settings: Fields of `Config`; modules, such as `policy=`; and these:
            preset: "default" for the settings that learn best, "reference" for the paper's.
            config: A whole `Config`, in place of the preset.
            lanes: The most envs that are played at once.
            workers: Processes to play them in, if `env` is a function. No result depends on it.
    """

    Config: ClassVar[Any]
    """The frozen dataclass of its settings."""
    modules: ClassVar[tuple[str, ...]] = ()
    """The keywords that are objects, not settings."""
    curves: tuple[str, ...] = ()
    """The metrics that show its progress, the main one first."""
    training_only: ClassVar[tuple[str, ...]] = ()
    """Prefixes of the state's keys that a slim copy leaves out."""
    reads_rewards: ClassVar[bool] = False
    """Whether rewards are inputs of the policy, so that their scale has a meaning."""
    any_size: ClassVar[bool] = False
    """Whether a trained agent also plays envs of other sizes."""

    def __init__(self, env: Any, **settings: Any) -> None:
        self._start_run(find_algorithm(type(self)), env, settings)

    def _start_run(self, algorithm: Algorithm, env: Any, keywords: Mapping[str, Any]) -> None:
        source, config, modules, _ = read_keywords(algorithm, env, keywords)
        self.config = config
        self.source: EnvSource = source
        modules = made(modules, config.seed)
        self._run = Run(self, algorithm, modules)
        with torch_threads(), self._run.calling():
            self.build(source, **modules)

    # What an algorithm defines.

    if TYPE_CHECKING:
        build: Any  # each algorithm names its own modules
    else:

        def build(self, env: EnvSource, **modules: Any) -> None:
            """Make the networks. `env` is not played here: it may have nothing but its spaces."""

    def step(self) -> dict[str, float]:
        """Train one iteration, and give its metrics. `learn` calls this, and counts the calls."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Tensors, arrays and JSON values, nested in any way: enough to resume bit for bit."""
        raise NotImplementedError

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def scores(self) -> dict[str, float]:
        """What `summary` gives; by default the last metrics."""
        last = self.metrics[-1] if self.metrics else {}
        return {key: value for key, value in last.items() if key not in COUNTERS}

    def default_env_steps(self) -> int:
        """The length of a run that was given none."""
        raise TypeError(f"{self._run.algorithm.title} needs a length: give it env_steps=")

    @property
    def solved(self) -> bool:
        """Whether there is nothing left to gain, so that training stops early."""
        return False

    # What every algorithm gets.

    @property
    def iteration(self) -> int:
        """How many iterations have been trained."""
        return self._run.iteration

    @property
    def env_steps(self) -> int | None:
        """The env steps that training took; None for a run from before they were counted."""
        return None if self.record.began_in_format == 1 else self._run.env_steps

    @property
    def progress(self) -> float:
        """The share of the run's length that is done, from 0 to 1. Every schedule follows it."""
        return self._run.progress()

    @property
    def finished(self) -> bool:
        """Whether it has trained for as long as was last asked."""
        return self._run.reached(*self.record.limits)

    @property
    def metrics(self) -> Metrics:
        """Iterate or index for one dict an iteration."""
        return self._run.metrics

    @property
    def record(self) -> RunRecord:
        """What `config.json` holds: the env, the settings and the command that made the agent."""
        return self._run.record

    @property
    def trainer(self) -> Any:
        """The object that trains: the agent itself, unless the algorithm is a plain class."""
        return self

    def statistics(self) -> State:
        """The running statistics of wrappers such as `NormalizeObservation`, for `rl.running`."""
        return self._run.statistics()

    def method(self) -> dict[str, Any]:
        """All that defines the agent but its seed. Runs that are equal in this may be pooled."""
        return self._run.method()

    def check_inputs(self, env: Any) -> str:
        """Raise `ValueError` if the observations or actions of `env` mean something else to it.

        Returns "" for the env that it was trained on, and otherwise a few words on the shift.
        """
        return check_inputs(self._run, env)

    @contextmanager
    def acting(self, env: Any = None) -> Iterator[None]:
        """Around play outside training. An env of the caller's gets the run's statistics."""
        with self._run.acting(env):
            yield

    def use_modules(self, **modules: Any) -> None:
        """Record that these modules of the user's have taken the place of others."""
        self._run.use_modules(modules)

    def learn(
        self,
        iterations: int | None = None,
        *,
        env_steps: int | None = None,
        out: StrPath | None = None,
        resume: bool = False,
        callback: Callback | None = None,
        progress: bool = False,
        tensorboard: bool = False,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        threads: int = 1,
    ) -> Self:
        """Train to the end of the run, or `iterations` more, or until `env_steps` are played.

        Args:
            iterations: How many more to train, whether or not the run has ended.
            env_steps: Stop with the iteration in which the run's total reaches this.
            out: A run folder to keep up to date. If the same call was interrupted, it resumes.
            resume: Go on with the run in `out` although its settings, env or code may differ.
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
            resume=resume,
            callback=callback,
            progress=progress,
            tensorboard=tensorboard,
            checkpoint_seconds=checkpoint_seconds,
            threads=threads,
        )
        return self

    def summary(self) -> dict[str, float]:
        """The agent's scores as it stands, beside the exact optimum where there is one."""
        with self._run.scoring():
            return self.scores()

    def save(self, path: StrPath, *, slim: bool = False) -> None:
        """Write a run folder: a new or empty one, or one that holds an earlier stage of this run.

        `slim` leaves out the optimiser and most of the metrics, for an agent to pass on.
        """
        loop.save(self._run, path, slim)

    def close(self) -> None:
        """End the worker processes and close the envs made for lanes. They return when needed."""
        self.source.close()

    if not TYPE_CHECKING:  # a type checker must still flag a misspelt name

        def __setattr__(self, name: str, value: Any) -> None:
            """Refuse what would look like a change to the run, and only hang on this object."""
            run = vars(self).get("_run")
            if run and not run.busy and not isinstance(getattr(type(self), name, 0), property):
                keywords = "env", "lanes", "workers", *setting_names(self.config)
                if name in keywords or name in run.algorithm.modules:
                    raise AttributeError(
                        f"{name} cannot be assigned; give it when making the agent, as {name}=..."
                    )
            object.__setattr__(self, name, value)

    def __getstate__(self) -> bytes:
        return pickling.dumps(self.source, self)

    def __setstate__(self, state: bytes) -> None:
        pickling.load_into(self, state)
        self._run.attach(self)

    def __repr__(self) -> str:
        return f"<{self._run.algorithm.title} on {self.record.env}, iteration {self.iteration}>"
