"""Score an agent that adapts a policy, such as MAML, within a budget that the harness keeps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from metarl_agents.benchmark.failures import Foul, blame
from metarl_agents.benchmark.sitting import Chunk, Lanes, Sitting
from metarl_agents.results.statistics import Floats
from metarl_envs import TabularDynamics, exact

SCORED_EPISODES = 20
"""For each task, where a policy cannot be evaluated exactly."""
_MOST_TASKS = 256
_MOST_STEPS = 2**16  # of experience in one round; with _MOST_TASKS, bounds a learner's memory


class BudgetedEnvs(VectorEnv[Any, Any, Any]):
    """Allows `rounds` resets, and one episode a lane after each. It has no task API.

    A lane whose episode is over shows zeros until the next reset.
    """

    def __init__(self, lanes: Lanes, rounds: int, seed: int) -> None:
        envs = lanes.envs
        self.num_envs, self.metadata = envs.num_envs, envs.metadata
        self.observation_space, self.action_space = envs.observation_space, envs.action_space
        self.single_observation_space = envs.single_observation_space
        self.single_action_space = envs.single_action_space
        self._lanes, self._rounds, self._seed, self._resets = lanes, rounds, seed, 0
        self._over = np.ones(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start a round. The noise is the harness's to seed, so `seed` has no effect."""
        if options:
            raise Foul(f"passed reset options, which a suite does not allow: {list(options)}")
        if self._resets == self._rounds:
            raise Foul(f"asked for round {self._resets + 1} of episodes; it has {self._rounds}")
        self._resets += 1
        self._over[:] = False
        return self._lanes.reset(self._seed + self._resets), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._over.all():
            raise Foul("stepped while no episode was running; each round starts with a reset")
        observations, rewards, done, arrived = self._lanes.step(actions)
        if self._over.any():
            done &= ~self._over
            rewards[self._over] = observations[self._over] = arrived[self._over] = 0.0
        self._over |= done
        info = {"final_obs": arrived, "_final_obs": done.copy()} if done.any() else {}
        return observations, rewards, done, np.zeros_like(done), info


def adapt_and_score(learner: Any, sitting: Sitting, updates: int) -> Floats:
    """The expected return of an episode after 0 to `updates` updates, (tasks, updates + 1)."""
    env, episodes = sitting.suite.make_env(), sitting.suite.episodes
    returns = np.empty((len(sitting.tasks), updates + 1))
    for chunk in sitting.chunks(min(_MOST_TASKS, _MOST_STEPS // (episodes * env.horizon))):
        lanes, count = Lanes(sitting.suite, chunk, episodes), len(chunk.tasks)
        # The same seeds for any number of steps, so that each policy continues the one before.
        noise, seed = (sitting.seed_for(key, chunk.first) for key in ("noise", "agent"))
        for steps in range(updates + 1):
            try:
                envs = BudgetedEnvs(lanes, steps, noise)
                policy = learner.adapt_batch(envs, count, steps=steps, seed=seed)
                values = _values(policy, env, sitting, chunk)
            except (Exception, SystemExit) as error:
                raise blame(sitting.name, f"{chunk}, update {steps}", error) from error
            returns[chunk.first : chunk.first + count, steps] = values
    return returns


def _values(policy: Any, env: Any, sitting: Sitting, chunk: Chunk) -> Floats:
    tabular = isinstance(env.dynamics, TabularDynamics) and not env.time_feature
    if not (tabular and hasattr(policy, "probabilities")):
        return sampled_values(policy.act, sitting, chunk)
    probabilities = policy.probabilities(env.dynamics.observe(np.arange(env.dynamics.num_states)))
    try:
        return exact.policy_values(chunk.tasks, probabilities, env.horizon)
    except (TypeError, ValueError) as error:
        raise Foul(f"gave illegal probabilities: {error}") from None


def sampled_values(act: Callable[[Any], Any], sitting: Sitting, chunk: Chunk) -> Floats:
    """The mean return (tasks,) of `act`, which maps (tasks, lanes, size) to (tasks, lanes, ...)."""
    count, lanes = len(chunk.tasks), Lanes(sitting.suite, chunk, SCORED_EPISODES)
    observations = lanes.reset(sitting.seed_for("scoring", chunk.first))
    totals, playing = np.zeros(len(observations)), np.ones(len(observations), bool)
    while playing.any():
        actions = np.asarray(act(observations.reshape(count, SCORED_EPISODES, -1)))
        observations, rewards, done, _ = lanes.step(actions.reshape(-1, *actions.shape[2:]))
        totals += rewards * playing
        playing &= ~done
    means: Floats = totals.reshape(count, -1).mean(axis=1)
    return means
