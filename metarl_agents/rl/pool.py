"""The envs that a user's function makes, spread over processes, with one set of statistics."""

import atexit
import pickle
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from metarl_agents.executors import Constants, Worker, pack
from metarl_agents.executors import WorkerError as WorkerError
from metarl_agents.rl import running
from metarl_agents.rl.checking import EPISODES, TRIALS, Reference, distinct_tasks
from metarl_agents.rl.lanes import Trial, each_array
from metarl_agents.rl.registration import Registration

LanesOf = Callable[[Sequence[Any]], Any]


class LocalEnvs:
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

    def fault(self, reference: Reference, count: int) -> str:
        return reference.fault(self.take(count)[-TRIALS:])

    def reset(self, lanes_of: LanesOf, trials: Sequence[Trial], state: running.State) -> Any:
        self._playing = self.take(len(trials))
        for env in self._playing if state else ():
            running.write(env, state)
        self._lanes = lanes_of(self._playing)
        return self._lanes.reset(trials)

    def step(self, actions: Any) -> Any:
        return self._lanes.step(actions)

    def statistics(self) -> list[running.State]:
        return [running.read(env) for env in self._playing]

    def close(self, keep: int = 0) -> None:
        while len(self._envs) > keep:
            self._envs.pop().close()


_IN_WORKER: list[LocalEnvs] = []


def _install(make: Callable[[], Any], registration: Registration) -> None:
    registration.repeat()
    _IN_WORKER.append(LocalEnvs(make))
    atexit.register(_IN_WORKER[0].close)


def _call(method: str, *arguments: Any) -> Any:
    try:
        return getattr(_IN_WORKER[0], method)(*arguments)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise WorkerError(f"the env raised {cause} in a worker process") from error


class Pool:
    """The envs of `make` in `processes` processes, this one included. The first drew the tasks."""

    most = 2**31

    def __init__(self, make: Callable[[], Any], first: Any, processes: int) -> None:
        self._make, self._first, self._processes = make, first, processes
        self.local, self.workers = LocalEnvs(make, [first]), list[Worker]()
        self._tested, self._left_as = (0, 0), None

    def fault(self, count: int, candidates: Sequence[Any]) -> str:
        """Why several envs cannot play these tasks; empty if they can. Starts the workers."""
        if self.workers and self._program() != self._left_as:
            self._end_workers()
        busy = min(self._processes, count)
        size = min(count, TRIALS + 1), len(distinct_tasks(candidates, 2))
        if np.less_equal(size, self._tested).all() and len(self.workers) >= busy - 1:
            return ""
        self.local.take(size[0])
        try:
            for reseed in (False, True):  # which is slow, and only some envs need it
                reference = Reference(self._first, candidates, shared=True, reseed=reseed)
                fault = self.local.fault(reference, size[0])
                if not fault and EPISODES not in reference.unrepeated:
                    break
            if fault:
                return fault
        except Exception as error:
            return f"random play raised {type(error).__name__}: {error}"
        self._tested = size
        if fault := self._fault_in_workers(reference, busy - 1, min(count // busy, TRIALS)):
            warnings.warn(f"no workers are used, because in one {fault}", stacklevel=2)
            self._processes = 1
            self.close()
        return ""

    def pause(self) -> None:
        """After play. Workers restart if the script then changes what they were given."""
        self._left_as = self._program() if self.workers else None

    def close(self) -> None:
        """Close all but the first env. The pool can be used again."""
        self._end_workers()
        self.local.close(keep=1)

    def _end_workers(self) -> None:
        while self.workers:
            self.workers.pop().close()

    def _program(self) -> Any:
        with suppress(Exception):  # play has put something unpicklable in the function's reach
            return pack(self._make), Constants().values
        return None

    def _fault_in_workers(self, reference: Reference, count: int, envs: int) -> str:
        try:
            install = partial(_install, self._make, Registration.of(self._first))
            jobs = [pack(install), pack(partial(_call, "fault", reference, envs))] if count else []
        except Exception as error:
            raise TypeError(
                f"the function that makes the env, or a task, cannot be sent to a worker ({error});"
                " have it make all that the env needs, or use workers=1"
            ) from error
        new, faults = [Worker() for _ in range(len(self.workers), count)], []
        for job in jobs:
            for worker in new:
                worker.ask(job)
            faults = [worker.answer() for worker in new]
        self.workers += new
        return max(faults, default="")


class PooledLanes:
    """Lanes dealt out in turn to this process and the workers.

    A lane's env and seed never depend on the number of workers, so neither does a result. All
    begin from the running statistics of `first`, to which `merge` adds what they saw.
    """

    def __init__(
        self, lanes_of: LanesOf, first: Any, local: LocalEnvs, workers: Sequence[Worker]
    ) -> None:
        self._lanes_of, self._first, self._local, self._workers = lanes_of, first, local, workers
        self._start: running.State = {}

    def reset(self, trials: Sequence[Trial]) -> Any:
        self.merge()
        self._count, self._start = len(trials), running.read(self._first)
        step = 1 + len(self._workers)
        self._slices = [slice(number, None, step) for number in range(min(step, self._count))]
        parts = self._each("reset", lambda i: (self._lanes_of, trials[i], self._start), pack)
        return self._joined(parts)

    def step(self, actions: Any) -> Any:
        if not self._workers:
            return self._local.step(actions)
        return self._joined(self._each("step", lambda lanes: (actions[lanes],)))

    def merge(self) -> None:
        if self._start:
            parts = [np.array(part, object) for part in self._each("statistics", lambda _: ())]
            ends = self._interleaved(*parts).tolist()
            running.write(self._first, running.merged(self._start, ends))

    def _each(self, method: str, arguments: Callable[[slice], Any], dumps: Any = None) -> list[Any]:
        own, *others = self._slices
        for worker, lanes in zip(self._workers, others, strict=False):
            worker.ask((dumps or pickle.dumps)(partial(_call, method, *arguments(lanes))))
        first = getattr(self._local, method)(*arguments(own))
        return [first, *(worker.answer() for worker in self._workers[: len(others)])]

    def _joined(self, frames: Sequence[Any]) -> Any:
        if len(frames) == 1:
            return frames[0]
        fields = (
            self._interleaved(*parts)
            if any(part is None for part in parts)
            else each_array(self._interleaved, *parts)
            for parts in zip(*frames, strict=True)
        )
        return type(frames[0])._make(fields)

    def _interleaved(self, *parts: Any) -> Any:
        """One array of all lanes. Where a process gave no masks, all actions are allowed."""
        whole = None
        for lanes, part in zip(self._slices, parts, strict=True):
            if part is not None:
                if whole is None:
                    whole = np.ones((self._count, *part.shape[1:]), part.dtype)
                whole[lanes] = part
        return whole
