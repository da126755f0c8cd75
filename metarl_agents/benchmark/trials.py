"""Drive plain and batched agents through all their episodes on each task."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metarl_agents.benchmark.checked_env import with_masks
from metarl_agents.benchmark.failures import BrokenRule, EnvError, blame
from metarl_agents.benchmark.lanes import SuiteLanes
from metarl_agents.benchmark.plans import Arrays, Batch, Request
from metarl_agents.benchmark.recording import Tape, with_optimal_actions
from metarl_agents.benchmark.task_envs import SuiteEnvs
from metarl_agents.interface import Spec, Step
from metarl_agents.results.statistics import Floats
from metarl_agents.results.trajectories import joined
from metarl_agents.rl.lanes import rollout

BATCH = 1024
"""The most tasks that a batched agent plays at once."""
PLAIN_BATCH = 256
"""The most tasks that a plain agent plays on one stream of random numbers."""


@dataclass(frozen=True)
class Trials:
    """Both ways of playing give "returns", (tasks, episodes), and the steps if recorded."""

    name: str
    factory: Any
    spec: Spec
    envs: SuiteEnvs
    request: Request
    noiseless: range = range(0)
    """Episodes that count each action's mean reward instead of the one that the agent saw: the
    same expectation, with a narrower interval."""
    told: bool = False
    """Whether the factory is handed the tasks: an oracle, or an agent that `sees_task`."""

    def one_by_one(self, batch: Batch) -> Arrays:
        """One task after another, so that agents may share a model and reset it when built."""
        spec, request = self.spec, self.request
        rng = request.stream("plain agent", batch.first)
        spec.action_space.seed(int(rng.integers(2**31)))  # `sample()` is repeatable too
        returns: list[list[float]] = []
        tapes = []
        with closing(self.envs.one_by_one(batch, request, spec.episodes)) as envs:  # type: ignore[type-var]
            for offset, env in enumerate(envs):
                tape = None
                if request.record:
                    tape = Tape(spec.observation_space, spec.action_space, None, request.count)
                    tapes.append(tape)
                returns.append(self._trial(env, rng, batch, offset, tape))
        return self._result(np.array(returns), [t.arrays(spec.episodes) for t in tapes], batch)

    def _trial(
        self, env: Any, rng: np.random.Generator, batch: Batch, offset: int, tape: Tape | None
    ) -> list[float]:
        reset, step, noiseless, native = env.reset, env.step, set(self.noiseless), self.envs.native
        totals: list[float] = []
        steps = 0
        try:
            agent = self.factory(self.spec, rng)
            act = agent.act if native else with_masks(agent.act, "mask", lambda: env.mask)
            observe = agent.observe
            for episode in range(self.spec.episodes):
                observation, total, steps, done = reset()[0], 0.0, 0, False
                if by_means := episode in noiseless:
                    seen, chosen = [], []
                while not done:
                    if by_means:
                        seen.append(observation.copy())
                    if tape is not None:
                        tape.look(observation, None if native else env.mask)
                    action = act(observation)
                    try:
                        following, reward, done, _truncated, _info = step(action)
                    except EnvError:
                        raise
                    except (TypeError, ValueError) as error:
                        raise BrokenRule(f"chose an illegal action: {error}") from None
                    total += reward if native else env.gain
                    if by_means:
                        chosen.append(np.array(action))
                    if tape is not None:
                        self._add_states(tape, agent)
                        tape.add(action, reward, done, following)
                    observe(Step(observation, action, reward, following, done))
                    observation = following
                    steps += 1
                if by_means:
                    task = batch.tasks[offset : offset + 1]
                    total = sum(env.mean_rewards(task, [seen], [chosen])[0].tolist())
                totals.append(total)
        except (Exception, SystemExit) as error:
            place = f"task {batch.first + offset}, episode {len(totals)}, step {steps}"
            raise blame(self.name, place, error) from error
        return totals

    def in_lockstep(self, batch: Batch) -> Arrays:
        """A task whose episodes end early is still asked, unscored, until all are done."""
        with self.envs.lanes(batch, 1, self.request, "env", batch.first) as lanes:
            returns = self._lockstep(lanes, batch)
        return self._result(returns, [t.arrays(self.spec.episodes) for t in lanes.tapes], batch)

    def _lockstep(self, lanes: SuiteLanes, batch: Batch) -> Floats:
        count, episodes, request = lanes.count, self.spec.episodes, self.request
        spec, rng = replace(self.spec, num_tasks=count), request.stream("agent", batch.first)
        spec.action_space.seed(request.seed_for("action space", batch.first))
        returns = np.zeros((episodes + 1, count))  # the last row takes the unscored episodes
        noiseless = np.isin(np.arange(episodes + 1), self.noiseless)
        columns, episode, running = np.arange(count), np.zeros(count, int), np.zeros(count)
        behind = steps = 0  # the episode of the slowest task, and the steps since it changed
        try:
            frame = lanes.start(request.seed_for("noise", batch.first), episodes)
            agent = self.factory(spec, rng, batch.tasks) if self.told else self.factory(spec, rng)
            act = with_masks(agent.act, "masks", lambda: frame.masks)
            seen = frame.observations.copy() if noiseless[0] else None
            played = rollout(lanes, frame, lambda now: act(now.observations))
            for before, actions, frame in played:
                gains, slowest = lanes.gains(frame), behind
                if spec.action_space.shape is not None:
                    actions = np.asarray(actions)
                if seen is not None:
                    means = self.envs.stated("mean_rewards", batch.tasks, seen, actions)
                    gains = np.where(noiseless[episode], means, gains)
                running += gains
                if np.count_nonzero(done := frame.ends):
                    returns[episode, columns] = running
                    running[done] = 0.0
                    episode = np.minimum(episode + done, episodes)
                    slowest = int(episode.min())
                if self.noiseless:
                    seen = frame.observations.copy() if noiseless[episode].any() else None
                if lanes.tapes:
                    self._add_states(lanes.tapes[-1], agent)
                following = frame.final_observations
                agent.observe(Step(before.observations, actions, frame.rewards, following, done))
                behind, steps = slowest, steps + 1 if slowest == behind else 0
        except (Exception, SystemExit) as error:
            raise blame(self.name, f"{batch}, episode {behind}, step {steps}", error) from error
        return returns[:episodes].T

    def _add_states(self, tape: Tape, agent: Any) -> None:
        if self.request.record == "states":
            tape.add_states(agent.states)

    def _result(self, returns: Floats, recorded: list[Arrays], batch: Batch) -> Arrays:
        if not recorded:
            return {"returns": returns}
        policy = self.envs.stated("optimal_policy", batch.tasks)
        return {"returns": returns, **with_optimal_actions(joined(recorded), policy)}
