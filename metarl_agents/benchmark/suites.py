"""The built-in suites. A change to a row of `SUITES` is a new `-vN`."""

import math
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from metarl_agents.benchmark.env_suite import Suite
from metarl_agents.benchmark.game_suites import GameSuite
from metarl_agents.benchmark.riddle_suite import RiddleSuite
from metarl_agents.benchmark.task_suites import AdaptationSuite, TrialSuite
from metarl_envs import SwitchRules
from metarl_envs.checks import one_of

_MDP = "metarl/TabularMDP-v0"
_BANDIT = "metarl/BernoulliBandit-v0"
_GAUSSIAN = "metarl/GaussianBandit-v0"
_GARNET = "metarl/GarnetMDP-v0"
_GRID = "metarl/GridWorld-v0"
_MUJOCO = {
    "half-cheetah-dir": "metarl/HalfCheetahDir-v0",
    "half-cheetah-vel": "metarl/HalfCheetahVel-v0",
    "ant-dir": "metarl/AntDir-v0",
    "ant-goal": "metarl/AntGoal-v0",
}
_LEWIS = "metarl/Lewis-v0"
_NAVIGATION = "metarl/Navigation2D-v0"


def _fewest_steps(side: int, predators: int) -> float:
    """For predators who know where the prey is: the expected distance of the farthest."""
    cells = np.indices((side, side)).reshape(2, -1)
    distances = np.abs(cells[:, None] - cells[..., None]).sum(axis=0)
    within = [(distances <= reach).sum(axis=1) - 1 for reach in range(2 * side)]
    ways = np.vectorize(math.comb)(within, predators)
    return float((1 - ways / math.comb(side**2 - 1, predators)).sum(axis=0).mean())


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
    TrialSuite("varibad-grid-v0", "metarl/VariBADGrid-v0", episodes=4, num_tasks=4000),
    TrialSuite("dark-room-v0", "metarl/DarkRoom-v0", episodes=40, num_tasks=500),
    TrialSuite("key-to-door-v0", "metarl/KeyToDoor-v0", episodes=4, num_tasks=1000),
    TrialSuite("semi-circle-v0", "metarl/SemiCircle-v0", episodes=2, num_tasks=1000),
    *(TrialSuite(f"{n}-v0", env_id, episodes=2, num_tasks=100) for n, env_id in _MUJOCO.items()),
    *(
        AdaptationSuite(f"{name}-adapt-v0", env_id, episodes=20, scored_episodes=5, num_tasks=40)
        for name, env_id in _MUJOCO.items()
    ),
    *(RiddleSuite(f"switch-{n}-v0", SwitchRules(num_agents=n)) for n in (3, 4, 5, 6, 8)),
    GameSuite("lewis-8-v0", _LEWIS, num_tasks=10_000),
    GameSuite(
        "lewis-16-v0", _LEWIS, num_tasks=10_000, env_args={"num_objects": 16, "num_messages": 16}
    ),
    GameSuite(
        "lewis-8-bits-v0", _LEWIS, num_tasks=10_000, env_args={"num_messages": 2, "length": 3}
    ),
    *(
        GameSuite(
            name,
            env_id,
            num_tasks=10_000,
            env_args={"split": "test"},
            train_args={"split": "train"},
        )
        for name, env_id in (
            ("colour-digit-v0", "metarl/ColourDigit-v0"),
            ("multi-step-digits-v0", "metarl/MultiStepDigits-v0"),
        )
    ),
    *(
        GameSuite(
            f"traffic-junction-{level}-v0",
            "metarl/TrafficJunction-v0",
            num_tasks=num_tasks,
            env_args={"level": level},
            metric="success",
            reduce="last",
            optimal=1,
            first_batch=500,
        )
        for level, num_tasks in (("easy", 10_000), ("medium", 4000), ("hard", 2000))
    ),
    *(
        GameSuite(
            f"predator-prey-{level}-v0",
            "metarl/PredatorPrey-v0",
            num_tasks=4000,
            env_args={"level": level},
            metric="steps",
            reduce="last",
            optimal=_fewest_steps(side, predators),
            lower_is_better=True,
            first_batch=500,
        )
        for level, side, predators in (("easy", 5, 3), ("medium", 10, 5))
    ),
    GameSuite("levers-v0", "metarl/Levers-v0", num_tasks=10_000, first_batch=500),
    GameSuite(
        "attributes-v0",
        "metarl/Attributes-v0",
        num_tasks=10_000,
        env_args={"split": "test"},
        train_args={"split": "train"},
        language=True,
        first_batch=500,
    ),
    GameSuite("tiny-hanabi-v0", "metarl/TinyHanabi-v0", num_tasks=10_000, first_batch=500),
)

SUITES: Mapping[str, Suite] = MappingProxyType({suite.name: suite for suite in _ROWS})


def find_suite(suite: str | Suite) -> Suite:
    """A built-in suite by name, or the caller's own, which may not pass for a built-in one."""
    if isinstance(suite, str):
        return SUITES[one_of("suite", suite, SUITES)]
    if isinstance(suite, type) or not isinstance(suite, Suite):
        kinds = "a name, a TrialSuite, an AdaptationSuite, a GameSuite or a RiddleSuite"
        raise TypeError(f"a suite must be {kinds}, got {suite!r}")
    if SUITES.get(suite.name, suite) != suite:
        raise ValueError(f"{suite.name} is a built-in suite with other settings; rename yours")
    return suite
