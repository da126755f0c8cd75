"""The envs that a user's function makes, spread over processes, with one set of statistics."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl import running
from metarl_agents.rl.lanes import Frame, LanesOf, Trial
from metarl_agents.rl.registration import Registration
from metarl_agents.rl.workers import Worker


class Share:
    """The envs of one process, made when they are first needed."""

    def __init__(self, make: Callable[[], Any], made: Sequence[Any] = ()) -> None:
        self._make, self._envs = make, list(made)

    def take(self, count: int) -> list[Any]:
        while len(self._envs) < count:
            env = self._make()
            if any(env.unwrapped is other.unwrapped for other in self._envs):
                raise ValueError(
                    "the function must make a new env each time, but gave the same one twice; "
                    "to train on one env, pass the env itself"
                )
            self._envs.append(env)
        return self._envs[:count]

    def reset(self, lanes_of: LanesOf, trials: Sequence[Trial], state: running.State) -> Frame:
        self._playing = self.take(len(trials))
        for env in self._playing if state else ():
            running.write(env, state)
        self._lanes = lanes_of(self._playing)
        return self._lanes.reset(trials)

    def step(self, actions: NDArray[Any]) -> Frame:
        return self._lanes.step(actions)

    def statistics(self) -> list[running.State]:
        return [running.read(env) for env in self._playing]

    def close(self, keep: int = 0) -> None:
        while len(self._envs) > keep:
            self._envs.pop().close()


def _remote_share(make: Callable[[], Any], registration: Registration) -> Share:
    registration.repeat()
    return Share(make)


class Pool:
    """Lanes are dealt out in turn to `workers` processes, this one first. Lane 0 is `first`.

    A lane's env and seed never depend on the number of workers, so neither does a result.
    """

    def __init__(self, make: Callable[[], Any], first: Any, workers: int) -> None:
        self._make, self._first = make, first
        self.local = Share(make, [first])
        self._processes = workers
        self._workers: list[Worker] = []

    def reset(self, lanes_of: LanesOf, trials: Sequence[Trial]) -> Frame:
        self._count, self._start = len(trials), running.read(self._first)
        busy = min(self._processes, self._count)
        self._slices = [slice(number, None, self._processes) for number in range(busy)]
        while len(self._workers) < busy - 1:
            recipe = partial(_remote_share, self._make, Registration.of(self._first))
            self._workers.append(Worker(recipe))
        return self._joined(self._call("reset", lambda i: (lanes_of, trials[i], self._start)))

    def step(self, actions: NDArray[Any]) -> Frame:
        frame = self._joined(self._call("step", lambda lanes: (actions[lanes],)))
        if self._start and not getattr(frame, "running", frame.playing).any():
            ends: list[Any] = [None] * self._count
            parts = self._call("statistics", lambda _: ())
            for lanes, part in zip(self._slices, parts, strict=True):
                ends[lanes] = part
            running.write(self._first, running.merged(self._start, ends))
        return frame

    def close(self) -> None:
        """Close all but the first env. The pool can be used again."""
        while self._workers:
            self._workers.pop().close()
        self.local.close(keep=1)

    def _call(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        own, *others = self._slices
        try:
            for worker, lanes in zip(self._workers, others, strict=False):
                worker.ask(method, *arguments(lanes))
            first = getattr(self.local, method)(*arguments(own))
            return [first, *(worker.answer() for worker in self._workers[: len(others)])]
        except BaseException:  # an answer left in a pipe would pass for that of the next call
            self.close()
            raise

    def _joined(self, frames: Sequence[Frame]) -> Frame:
        if len(frames) == 1:
            return frames[0]
        if any(getattr(frame, "arrivals", None) is not None for frame in frames):
            frames = [
                f._replace(arrivals=f.observations) if f.arrivals is None else f for f in frames
            ]
        return type(frames[0])._make(map(self._interleaved, zip(*frames, strict=True)))

    def _interleaved(self, parts: Sequence[NDArray[Any] | None]) -> NDArray[Any] | None:
        """One field of all lanes. Where a process gave no masks, all actions are allowed."""
        whole = None
        for lanes, part in zip(self._slices, parts, strict=True):
            if part is not None:
                if whole is None:
                    whole = np.ones((self._count, *part.shape[1:]), part.dtype)
                whole[lanes] = part
        return whole
