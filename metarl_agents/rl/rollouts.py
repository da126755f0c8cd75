"""Episodes of many tasks at once, for policies with or without memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from metarl_agents.interface import Step
from metarl_agents.rl.actors import Actor, Player, finite
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.lanes import EnvLanes, Frame, Lanes, Trial, rollout
from metarl_agents.rl.spaces import Inputs, Mask, Spaces
from metarl_agents.rl.tasks import check_has_tasks, check_keeps_task, has_tasks
from metarl_agents.rl.vector import VectorLanes
from metarl_envs.checks import fits, whole

MAX_STEPS = 2_000


@dataclass(frozen=True)
class Episodes:
    """Arrays of (tasks, steps, lanes, …), padded after each lane's last episode."""

    observations: Inputs
    actions: NDArray[Any]
    """As the policy sampled them, before any scaling or clipping."""
    rewards: NDArray[np.float64]
    """0 in the padding."""
    alive: Mask
    """False in the padding."""
    ends: Mask
    """True on the last step of each episode."""
    masks: Mask | None = None

    def returns(self) -> NDArray[np.float64]:
        """Each task's undiscounted return, as the mean over its lanes."""
        returns: NDArray[np.float64] = self.rewards.sum(1).mean(-1)
        return returns

    def episode_returns(self) -> NDArray[np.float64]:
        """(tasks, lanes, episodes)."""
        ends = self.ends.swapaxes(1, 2)
        totals = self.rewards.swapaxes(1, 2).cumsum(-1)[ends].reshape(*ends.shape[:2], -1)
        return np.diff(totals, axis=-1, prepend=0.0)


class TaskEnvs:
    """An env's tasks, and lanes to play them. `env` is an env, a function or an `EnvSource`.

    An env without tasks is played too: its "tasks" are integers that change nothing.
    """

    def __init__(self, env: Any, scale_actions: bool = True, scale_pictures: bool = True) -> None:
        self.source = EnvSource.of(env)
        env = self.source.env
        if not isinstance(env, gym.Env):
            raise TypeError(f"this agent needs one Gymnasium env, as made by gym.make, got {env!r}")
        check_keeps_task(env)
        self.spaces = Spaces.of(env, scale_actions, scale_pictures)
        self.has_tasks = has_tasks(env)

    @property
    def native(self) -> bool:
        """Whether the env is one of ours, untouched, so that its lanes are one batch."""
        return self.source.is_native

    def check_has_tasks(self) -> None:
        check_has_tasks(self.source.env)

    def sample_tasks(
        self, count: int, rng: np.random.Generator, split: str = "train"
    ) -> Sequence[Any]:
        return self.source.sample_tasks(count, rng, split)

    def play(
        self,
        tasks: Sequence[Any] | None,
        actor: Actor,
        rng: np.random.Generator,
        lanes: int = 1,
        episodes: int = 1,
        max_steps: int = MAX_STEPS,
    ) -> Episodes:
        """For each task, `lanes` independent trials of `episodes` episodes.

        With `tasks=None` the one task is that which the env has now.
        """
        count = 1 if tasks is None else whole("the number of tasks", len(tasks), 1)
        lanes, episodes = whole("lanes", lanes, 1), whole("episodes", episodes, 1)
        if (envs := self.source.native(count * lanes)) is not None:
            envs.set_tasks(self.source.env.get_task() if tasks is None else tasks)
            played = play_vector(envs, self.spaces, count, actor, rng, episodes, max_steps)
        else:
            seeds = rng.integers(2**31, size=(count, lanes))
            played = self._in_batches(tasks, seeds, actor, episodes, max_steps)
        self.source.steps += int(np.count_nonzero(played.alive))
        return played

    def _in_batches(
        self, tasks: Sequence[Any] | None, seeds: Any, actor: Actor, episodes: int, max_steps: int
    ) -> Episodes:
        batches, steps = [], 0
        # Of a function's envs, only the first has the current task.
        first_only = tasks is None and self.has_tasks and self.source.make is not None
        count = 1 if first_only else seeds.size
        with self.source.opened(EnvLanes, count, tasks) as (lanes, most):
            for rows, columns in _tiles(len(seeds), seeds.shape[1], most):
                trials = [
                    Trial(seed, () if tasks is None else (tasks[task],), episodes)
                    for task in range(rows.start, rows.stop)
                    for seed in seeds[task, columns].tolist()
                ]
                batch = _play(lanes, trials, rows, actor, self.spaces, max_steps)
                batches.append((rows, columns, batch))
                steps = max(steps, batch.alive.shape[1])
                fits("the episodes' observations", steps * seeds.size * self.spaces.input_size)
        fields: dict[str, NDArray[Any]] = {}
        for rows, columns, batch in batches:
            for name, part in vars(batch).items():
                if part is not None:
                    if name not in fields:
                        size = (len(seeds), steps, seeds.shape[1], *part.shape[3:])
                        fields[name] = np.full(size, name == "masks", part.dtype)
                    fields[name][rows, : part.shape[1], columns] = part
        return Episodes(**fields)


def play_vector(
    envs: VectorEnv[Any, Any, Any],
    spaces: Spaces,
    num_tasks: int,
    actor: Actor,
    rng: np.random.Generator,
    episodes: int = 1,
    max_steps: int = MAX_STEPS,
) -> Episodes:
    """A trial in each lane of a Gymnasium vector env, whose lanes are `num_tasks` equal runs."""
    if envs.num_envs % whole("num_tasks", num_tasks, 1):
        raise ValueError(f"num_tasks must divide the {envs.num_envs} lanes, got {num_tasks}")
    lanes = VectorLanes(envs, finals=hasattr(actor, "observe"))
    if episodes > 1 and lanes.mode is AutoresetMode.NEXT_STEP:
        raise ValueError("trials of several episodes need autoreset_mode='SameStep' or 'Disabled'")
    trials = [Trial(int(rng.integers(2**31)), episodes=episodes)]
    return _play(lanes, trials, slice(0, num_tasks), actor, spaces, max_steps)


def _tiles(tasks: int, lanes: int, most: int) -> list[tuple[slice, slice]]:
    """The fewest rectangles of at most `most` trials that cover tasks × lanes."""

    def count(width: int) -> int:
        return math.ceil(lanes / width) * math.ceil(tasks / (most // width))

    width = min(range(min(lanes, most), 0, -1), key=count)
    height = math.ceil(tasks / math.ceil(tasks / (most // width)))
    return [
        (slice(row, min(row + height, tasks)), slice(column, min(column + width, lanes)))
        for row, column in product(range(0, tasks, height), range(0, lanes, width))
    ]


def _play(
    lanes: Lanes,
    trials: Sequence[Trial],
    tasks: slice,
    actor: Actor,
    spaces: Spaces,
    max_steps: int,
) -> Episodes:
    frame = lanes.reset(trials)
    count, remembers = len(frame.playing), hasattr(actor, "observe")
    shape = (tasks.stop - tasks.start, count // (tasks.stop - tasks.start))
    player = Player(actor, spaces, tasks, shape[1])
    steps: list[tuple[Any, ...]] = []
    began = np.zeros(count, np.intp)  # the step at which each lane's episode began

    def act(frame: Frame) -> Any:
        if len(steps) >= max_steps and len(steps) - began[frame.playing].min() >= max_steps:
            raise ValueError(
                f"an episode did not end within max_steps={max_steps}; raise that setting, "
                "or end episodes sooner with gymnasium.wrappers.TimeLimit"
            )
        fits("the episodes' observations", (len(steps) + 1) * count * spaces.input_size)
        return player.act_encoded(spaces.encode(frame.observations), frame.masks)

    for before, _, after in rollout(lanes, frame, act):
        alive = before.playing
        rewards, ends = np.where(alive, np.asarray(after.rewards, float), 0.0), after.ends & alive
        steps.append((player.inputs, player.sampled, player.masks, rewards, alive, ends))
        if trials[0].episodes > 1:
            began[ends] = len(steps)
        if remembers:
            player.observe(Step(None, None, rewards, after.final_observations, ends))
    seen, sampled, masks, *rest = zip(*steps, strict=True)
    rewards, alive, ends = (
        np.array(part).reshape(-1, *shape).swapaxes(0, 1).copy() for part in rest
    )
    legal = None
    if any(mask is not None for mask in masks):
        everything = np.ones((*shape, spaces.output_size), np.bool_)
        legal = np.stack([everything if mask is None else mask for mask in masks], 1)
    finite("a reward", rewards)
    return Episodes(np.stack(seen, 1), np.stack(sampled, 1), rewards, alive, ends, legal)
