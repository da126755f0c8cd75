"""Score an agent that adapts a policy, such as MAML, within a budget that the harness keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from metarl_agents.benchmark.failures import BrokenRule, blame
from metarl_agents.benchmark.lanes import SuiteLanes
from metarl_agents.benchmark.plans import Arrays, Batch, Request
from metarl_agents.benchmark.recording import Tape, check_history, end_to_end, with_optimal_actions
from metarl_agents.benchmark.task_envs import SuiteEnvs
from metarl_agents.interface import Learner
from metarl_agents.results.statistics import Floats
from metarl_agents.rl.lanes import Frame, each_array, rollout
from metarl_agents.rl.spaces import MASK_KEY
from metarl_envs.checks import takes_keyword

MOST_TASKS = 256
MOST_STEPS = 2**16  # of experience in one round; with MOST_TASKS, bounds a learner's memory


class BudgetedEnvs(VectorEnv[Any, Any, Any]):
    """Allows `rounds` resets, and one episode a lane after each. It has no task API.

    A lane whose episode is over shows zeros until the next reset.
    """

    has_statistics = True
    """The harness has given the envs behind it the agent's running statistics."""

    def __init__(self, lanes: SuiteLanes, rounds: int, seed: int) -> None:
        self.num_envs, self.metadata = lanes.count, {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = seen = lanes.observation_space
        self.single_action_space = lanes.action_space
        self.observation_space = batch_space(seen, lanes.count)
        self.action_space = batch_space(lanes.action_space, lanes.count)
        self._lanes, self._rounds, self._seed, self._resets = lanes, rounds, seed, 0
        self._over = np.ones(self.num_envs, bool)
        # Zero need not be among a Discrete's values; there a finished lane shows its last.
        self._blanks = isinstance(seen, Box)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start a round. The noise is the harness's to seed, so `seed` has no effect."""
        if options:
            raise BrokenRule(f"passed reset options, which a suite does not allow: {list(options)}")
        if self._resets == self._rounds:
            raise BrokenRule(
                f"asked for round {self._resets + 1} of episodes; it has {self._rounds}"
            )
        self._resets += 1
        self._over[:] = False
        frame = self._lanes.start(self._seed + self._resets, 1)
        return frame.observations, _masks(frame)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._over.all():
            raise BrokenRule("stepped while no episode was running; each round starts with a reset")
        observations, _, _, rewards, done, final = frame = self._lanes.step(actions)
        if self._over.any():
            done &= ~self._over
            rewards[self._over] = 0.0
            if self._blanks:
                observations[self._over] = final[self._over] = 0
        self._over |= done
        info = {"final_obs": final, "_final_obs": done.copy()} if done.any() else {}
        return observations, rewards, done, np.zeros_like(done), info | _masks(frame)


def _masks(frame: Frame) -> dict[str, Any]:
    return {} if frame.masks is None else {MASK_KEY: frame.masks.copy()}


@dataclass(frozen=True)
class Adaptations:
    """Gives "returns", the expected return after 0 to `updates` updates: (tasks, updates + 1)."""

    name: str
    learner: Learner
    envs: SuiteEnvs
    request: Request
    episodes: int
    updates: int
    scored_episodes: int

    def __call__(self, batch: Batch) -> Arrays:
        request, count = self.request, len(batch.tasks)
        # The same seeds for any number of steps, so that each policy continues the one before.
        noise, seed = (request.seed_for(key, batch.first) for key in ("noise", "agent"))
        returns = np.empty((count, self.updates + 1))
        scored: list[list[Tape]] = []
        for steps in range(self.updates + 1):
            try:
                with self.envs.lanes(batch, self.episodes, request, "env", batch.first) as lanes:
                    envs = BudgetedEnvs(lanes, steps, noise)
                    policy = self.learner.adapt_batch(envs, count, steps=steps, seed=seed)
                returns[:, steps], tapes = self._values(policy, batch)
                scored.append(tapes)
            except (Exception, SystemExit) as error:
                raise blame(self.name, f"{batch}, update {steps}", error) from error
        steps_played = self._recorded(batch, scored, lanes.tapes) if request.record else {}
        return {"returns": returns, **steps_played}

    def _values(self, policy: Any, batch: Batch) -> tuple[Floats, list[Tape]]:
        """Exact where the policy has probabilities and the env can evaluate them."""
        rows = self.envs.stated("state_observations") if hasattr(policy, "probabilities") else None
        values = None
        tapes: list[Tape] = []
        if rows is not None:
            probabilities = policy.probabilities(rows)
            try:
                values = self.envs.stated("policy_values", batch.tasks, probabilities)
            except (TypeError, ValueError) as error:
                raise BrokenRule(f"gave illegal probabilities: {error}") from None
        if values is None or self.request.record:
            act = _by_lane(policy.act, len(batch.tasks))
            played = self.envs, batch, self.request, self.scored_episodes
            sampled, tapes = sampled_values(act, *played)
        return sampled if values is None else values, tapes

    def _recorded(self, batch: Batch, scored: list[list[Tape]], rounds: list[Tape]) -> Arrays:
        """For each policy in turn, its scored episodes and then the round that it learned from."""
        count, parts, labels = len(batch.tasks), [], []
        for update, tapes in enumerate(scored):
            marked = [*((t, 1) for t in tapes), *((t, 0) for t in rounds[update : update + 1])]
            for tape, is_scored in marked:
                if len(tape):
                    parts.append(tape.arrays(1))
                    labels += [(update, is_scored)] * (len(parts[-1]["episodes"]) // count)
        policy = self.envs.stated("optimal_policy", batch.tasks)
        updates, is_scored_episode = np.tile(np.array(labels, np.int32).T[:, None], (1, count, 1))
        arrays = with_optimal_actions(end_to_end(parts, count), policy)
        check_history(self.request.count * arrays["observations"][0].size)
        return {**arrays, "updates": updates, "scored": is_scored_episode.astype(bool)}


def sampled_values(
    act: Callable[[Frame], Any], envs: SuiteEnvs, batch: Batch, request: Request, episodes: int
) -> tuple[Floats, list[Tape]]:
    """The mean (tasks,) of so many episodes of `act`."""
    count, sums, tapes = len(batch.tasks), [], []
    most = episodes if envs.native else len(envs.source.envs(count * episodes)) // count
    for played in range(0, episodes, most):
        keys, per_task = (batch.first, *([played] if played else [])), min(most, episodes - played)
        with envs.lanes(batch, per_task, request, "scoring env", *keys) as lanes:
            start = lanes.start(request.seed_for("scoring", *keys), 1)
            totals = np.zeros(lanes.count)
            for before, _, frame in rollout(lanes, start, act):
                totals += lanes.gains(frame) * before.playing
        sums.append(totals.reshape(count, -1))
        tapes += lanes.tapes
    return np.concatenate(sums, axis=1).mean(axis=1), tapes


def _by_lane(act: Callable[..., Any], count: int) -> Callable[[Frame], Any]:
    """A policy's `act`, which takes and gives axes (tasks, lanes, ...), on a frame's lanes."""
    heeds_masks = takes_keyword(act, "masks")

    def by_task(batch: Any) -> Any:
        return each_array(lambda array: array.reshape(count, -1, *array.shape[1:]), batch)

    def by_lane(frame: Frame) -> Any:
        masked = heeds_masks and frame.masks is not None
        masks = {"masks": by_task(frame.masks).copy()} if masked else {}
        actions = act(by_task(frame.observations), **masks)
        return each_array(lambda array: array.reshape(-1, *array.shape[2:]), actions)

    return by_lane
