"""Copies of an env object, used only while they are shown to behave as the object does."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from metarl_agents.rl import running, tasks
from metarl_agents.rl.contents import Contents, copy_of
from metarl_agents.rl.lanes import EnvLanes, Frame, GameLanes, Lanes, Trial, game_spaces
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator

_TRIALS = 3
_MOST_CANDIDATES = 16
_MOST_STEPS = 100
_MOST_BYTES = 2**29  # in all the copies together


class Copies:
    """Stands in for `env` with copies if all of this holds, and otherwise gives the env itself:

    - no copy refers to the env, and nothing in a copy outlives a reset;
    - a task changes the copy that is given it, and no other;
    - copies that play side by side, on different tasks, give the very episodes that the env gives,
      and hold what it holds afterwards.

    The copies are renewed when the env changes. They are given up when one is found, after use,
    to have kept something from its episodes.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._copies: list[Any] = []
        self._candidates: Sequence[Any] = ()
        self._tested_tasks = 0
        self._checksum: int | None = None  # of the env when it was copied
        self._proof = Trial(0)
        self._settled = 0  # the checksum of a copy that has just played `_proof`
        self._most = 0
        self._itself = getattr(env, "render_mode", None) == "human" or bool(running.read(env))

    def offer(self, candidates: Sequence[Any]) -> None:
        """Tasks to test copies on. Drawing tasks of our own could move the user's stream."""
        self._candidates = candidates[:_MOST_CANDIDATES]

    def take(self, count: int) -> list[Any]:
        """From 1 to `count` envs."""
        if count > 1 and not self._itself:
            try:
                self._itself = not self._renew(count)
            except Exception:  # if the fault is the env's own, playing it raises that again
                self._itself = True
        if self._itself:
            self._copies = []
        return self._copies[:count] if count > 1 and self._copies else [self._env]

    def _renew(self, count: int) -> bool:
        # Without tasks, the copies must have the env's own; with them, two that differ are a test.
        tested = min(self._tested_tasks, 2) == min(len(self._candidates), 2)
        if tested and self._checksum == _checksum(self._env):
            if self._after(self._copies[0], self._proof) != self._settled:
                return False
        elif not self._prove():
            return False
        missing = min(count, self._most) - len(self._copies)
        self._copies += [copy_of(self._env) for _ in range(missing)]
        return True

    def _prove(self) -> bool:
        env = self._env
        distinct = list({Contents(task).checksum: task for task in self._candidates}.values())
        tried = [(task,) for task in distinct] or [()]
        trials = [Trial(seed, tried[seed % len(tried)]) for seed in range(_TRIALS)]
        self._tested_tasks, self._proof = len(distinct), trials[0]
        first = copy_of(env)
        contents = Contents(first)
        if any(id(layer) in contents.objects for layer in running.layers(env)):
            return False
        self._most = _MOST_BYTES // (contents.size + 1)
        self._after(first, self._proof)  # checks that run once, and other first-time work
        settled = self._after(first, self._proof)
        if self._most < _TRIALS or self._after(first, self._proof) != settled:
            return False
        self._copies = [first, *(copy_of(env) for _ in trials[1:])]
        if len(distinct) > 1 and not _hold_own_tasks(first, self._copies[1], distinct):
            return False
        together = _episodes(self._copies, trials)
        self._settled = self._after(first, self._proof)
        with ExitStack() as stack:
            set_task = stack.enter_context(tasks.borrowed(env)) if distinct else None
            # Backwards, so that an episode which depends on the one before it shows.
            alone = [_episodes([env], [trial], set_task)[0] for trial in trials[::-1]]
            alike = _checksum(env) == _checksum(first)
        self._checksum = _checksum(env)
        return alike and together == alone[::-1]

    @staticmethod
    def _after(env: Any, trial: Trial) -> int:
        _episodes([env], [trial])
        return Contents(env).checksum


def _checksum(env: Any) -> int:
    return Contents(env, generators=False).checksum


def _hold_own_tasks(one: Any, other: Any, distinct: Sequence[Any]) -> bool:
    """Whether a task changes the copy that is given it, and no other. Play may not show that."""
    seen = []
    for task in distinct[:2]:
        tasks.set_task(one, task)
        seen.append((_checksum(one), _checksum(other)))
    return seen[0][0] != seen[1][0] and seen[0][1] == seen[1][1]


def random_player(
    envs: Sequence[Any], set_task: Callable[[Any, Any], None] | None = None
) -> tuple[Lanes, Callable[[Frame, int, np.random.Generator], Any]]:
    """Lanes for envs or games, and `choose(frame, lane, rng)` for a random legal action."""
    if hasattr(envs[0], "possible_agents"):
        seats = game_spaces(envs[0])
        sizes = [each.joint_size for each in seats.values()]

        def for_team(frame: Frame, lane: int, rng: np.random.Generator) -> Any:
            masks = [None] * len(sizes) if frame.masks is None else frame.masks[lane]
            return _random_choices(sizes, masks, rng)

        return GameLanes(envs, seats), for_team

    spaces = Spaces.of(envs[0])

    def for_one(frame: Frame, lane: int, rng: np.random.Generator) -> Any:
        if not spaces.choices:
            return rng.uniform(-1, 1, spaces.output_size)
        ends = np.cumsum(spaces.choices)
        masks = (
            [None] * len(ends) if frame.masks is None else np.split(frame.masks[lane], ends[:-1])
        )
        chosen = _random_choices(spaces.choices, masks, rng)
        return chosen[0] if spaces.discrete else chosen

    return EnvLanes(envs, spaces, set_task or tasks.set_task), for_one


def _episodes(
    envs: Sequence[Any],
    trials: Sequence[Trial],
    set_task: Callable[[Any, Any], None] | None = None,
) -> list[list[bytes]]:
    """All that each env shows under random legal actions, which depend on its trial alone."""
    lanes, choose = random_player(envs, set_task)
    rngs = [generator(trial.seed, "copies") for trial in trials]
    shown: list[list[bytes]] = [[] for _ in envs]
    frame = lanes.reset(trials)
    live = np.arange(len(envs))
    for _ in range(_MOST_STEPS):
        for lane in live:
            shown[lane] += [frame.observations[lane].tobytes(), frame.rewards[lane].tobytes()]
        live = np.flatnonzero(frame.playing.reshape(len(envs), -1).any(1))
        if not len(live):
            break
        frame = lanes.step(np.array([choose(frame, lane, rng) for lane, rng in enumerate(rngs)]))
    return shown


def _random_choices(sizes: Sequence[int], masks: Any, rng: np.random.Generator) -> list[int]:
    return [
        int((rng.random(size) + (0 if mask is None else mask[:size])).argmax())
        for size, mask in zip(sizes, masks, strict=True)
    ]
