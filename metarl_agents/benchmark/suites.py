"""What is scored, on which tasks. A change to a row of `SUITES` is a new `-vN`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from types import MappingProxyType
from typing import Any, ClassVar, get_args

import gymnasium as gym

from metarl_agents.benchmark.checksums import CHECKSUMS
from metarl_agents.results.records import Kind, Split
from metarl_envs import DISTRIBUTIONS, SwitchRules
from metarl_envs.checks import fits, known_keys, one_of, whole
from metarl_envs.limits import MAX_LANES
from metarl_envs.registry import RIDDLE_ID
from metarl_envs.tasks.records import Tasks


@dataclass(frozen=True)
class TaskSuite:
    """Fixed tasks of a registered distribution, in a test set and a validation twin."""

    name: str
    env_id: str
    _: KW_ONLY
    episodes: int
    num_tasks: int = 1000
    env_args: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"a suite's name must be some text, got {self.name!r}")
        distribution: Any = DISTRIBUTIONS[one_of("env id", self.env_id, DISTRIBUTIONS)]
        episodes = whole("episodes", self.episodes, 1, MAX_LANES)
        fits("the returns", episodes * whole("num_tasks", self.num_tasks, 1))
        arguments = [each.name for each in fields(distribution)]
        known_keys("key of env_args", self.env_args, [*arguments, "time_feature"])
        vars(self).update(env_args=dict(self.env_args))

    def make_env(self) -> Any:
        """One env of the suite, with `set_task`."""
        return gym.make(self.env_id, **self.env_args).unwrapped

    def tasks(self, split: Split = "test") -> Tasks:
        """All the suite's tasks. Those of a built-in suite must match their pinned checksum."""
        one_of("split", split, get_args(Split))
        tasks: Tasks = self.make_env().sample_tasks(self.num_tasks, seed=0, split=split)
        if SUITES.get(self.name) == self:
            pinned, drawn = CHECKSUMS[self.name][split], tasks.checksum()
            if not drawn.startswith(pinned):
                raise ValueError(
                    f"this installation draws other {split} tasks for {self.name} (checksum"
                    f" {drawn[:16]}, pinned {pinned}), so its scores would not be comparable"
                )
        return tasks


@dataclass(frozen=True)
class TrialSuite(TaskSuite):
    """Scores the total reward of all `episodes` on a task: exploring has a price."""

    protocol: ClassVar[Kind] = "trial"

    @property
    def description(self) -> str:
        return f"total reward of {self.episodes} episodes on a task of {_env_in_words(self)}"


@dataclass(frozen=True, kw_only=True)
class AdaptationSuite(TaskSuite):
    """Scores the return of the episode that follows `episodes` free ones and one update."""

    updates: int = 1
    """Returns after 0 to `updates` such rounds make the result's curve."""

    protocol: ClassVar[Kind] = "adaptation"

    def __post_init__(self) -> None:
        super().__post_init__()
        fits("the returns", whole("updates", self.updates, 1) * self.episodes * self.num_tasks)

    @property
    def description(self) -> str:
        budget = f"{self.episodes} episodes and one update"
        return f"return per episode after {budget} on a task of {_env_in_words(self)}"


@dataclass(frozen=True)
class RiddleSuite:
    """Scores a team's expected reward in the switch riddle."""

    name: str
    rules: SwitchRules
    _: KW_ONLY
    num_tasks: int = 20_000
    """Games sampled for a team that cannot be scored exactly."""

    protocol: ClassVar[Kind] = "riddle"
    env_id: ClassVar[str] = RIDDLE_ID

    def __post_init__(self) -> None:
        if not isinstance(self.rules, SwitchRules):
            raise TypeError(f"rules must be a SwitchRules, got {self.rules!r}")
        whole("num_tasks", self.num_tasks, 1, MAX_LANES)

    @property
    def description(self) -> str:
        return f"expected reward of {self.rules.num_agents} prisoners over {self.rules.days} days"


Suite = TrialSuite | AdaptationSuite | RiddleSuite


def _env_in_words(suite: TaskSuite) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in suite.env_args.items())
    return f"{suite.env_id} ({settings})" if settings else suite.env_id


def find_suite(suite: str | Suite) -> Suite:
    """A built-in suite by name, or the caller's own, which may not pass for a built-in one."""
    if isinstance(suite, str):
        return SUITES[one_of("suite", suite, SUITES)]
    if not isinstance(suite, Suite):
        kinds = "a name, a TrialSuite, an AdaptationSuite or a RiddleSuite"
        raise TypeError(f"a suite must be {kinds}, got {suite!r}")
    if SUITES.get(suite.name, suite) != suite:
        raise ValueError(f"{suite.name} is a built-in suite with other settings; rename yours")
    return suite


_MDP = "metarl/TabularMDP-v0"
_BANDIT = "metarl/BernoulliBandit-v0"
_GAUSSIAN = "metarl/GaussianBandit-v0"
_GARNET = "metarl/GarnetMDP-v0"
_GRID = "metarl/GridWorld-v0"
_NAVIGATION = "metarl/Navigation2D-v0"

_ROWS: tuple[Suite, ...] = (
    # The fewest tasks, in 500s, that keep the widest 95% interval (random's) safely within ±0.5%.
    TrialSuite("mdp-10-v0", _MDP, episodes=10, num_tasks=7000),
    TrialSuite("mdp-25-v0", _MDP, episodes=25, num_tasks=5000),
    TrialSuite("mdp-50-v0", _MDP, episodes=50, num_tasks=4500),
    TrialSuite("mdp-75-v0", _MDP, episodes=75, num_tasks=4000),
    TrialSuite("mdp-100-v0", _MDP, episodes=100, num_tasks=4000),
    *(
        TrialSuite(
            f"bandit-k{arms}-n{pulls}-v0",
            _BANDIT,
            episodes=pulls,
            num_tasks=num_tasks,
            env_args={"num_arms": arms},
        )
        for pulls, num_tasks in ((10, 20_000), (100, 4000), (500, 2000))
        for arms in (5, 10, 50)
    ),
    TrialSuite("garnet-25-v0", _GARNET, episodes=25, num_tasks=2000),
    TrialSuite("grid-10-v0", _GRID, episodes=10, num_tasks=500),
    AdaptationSuite("mdp-adapt-v0", _MDP, episodes=20, num_tasks=3000),
    AdaptationSuite("bandit-adapt-v0", _BANDIT, episodes=20, num_tasks=4000),
    AdaptationSuite("gaussian-bandit-adapt-v0", _GAUSSIAN, episodes=20, num_tasks=4000),
    AdaptationSuite("garnet-adapt-v0", _GARNET, episodes=20, num_tasks=2000),
    AdaptationSuite("grid-adapt-v0", _GRID, episodes=20, num_tasks=1000),
    AdaptationSuite("navigation-adapt-v0", _NAVIGATION, episodes=40, updates=3, num_tasks=200),
    RiddleSuite("switch-3-v0", SwitchRules(num_agents=3)),
    RiddleSuite("switch-4-v0", SwitchRules(num_agents=4)),
)

SUITES: Mapping[str, Suite] = MappingProxyType({suite.name: suite for suite in _ROWS})
