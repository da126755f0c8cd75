"""What surrounds the algorithms that adapt within a trial: playing, scoring and saving."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from metarl_agents.agent import Agent
from metarl_agents.interface import Spec
from metarl_agents.memory.acting import Clock, Decisions, Experience, SoloActor, TrialActor
from metarl_agents.memory.config import MemoryConfig
from metarl_agents.memory.networks import Policy
from metarl_agents.memory.scales import Scales
from metarl_agents.rl.actors import Player, SinglePlayer
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.extras import Extendable
from metarl_agents.rl.ppo import PPO
from metarl_agents.rl.rollouts import Episodes, TaskEnvs
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.states import check_tensors
from metarl_agents.rl.tasks import horizon_of
from metarl_agents.runs.hardware import torch_threads
from metarl_agents.runs.spaces import SpacesOnly
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.checks import whole
from metarl_envs.limits import MAX_ENTRIES
from metarl_envs.streams import generator

_FIRST_TRIALS = 32
"""Played before the first iteration, to measure the env's scales."""
_SUMMARY_TRIALS = 2_000
_SUMMARY_STEPS_NATIVE = 100_000
_SUMMARY_STEPS_COPIED = 20_000


class TrialAgent(Agent, Extendable):
    """An algorithm adds its policy, what that policy is told of the trial so far, and `step`."""

    config: MemoryConfig
    reads_rewards = True
    curves = ("last_episode_return", "first_episode_return")
    training_only = ("optimiser",)

    def build(self, env: EnvSource, **modules: nn.Module) -> None:
        config = self.config
        self.envs = TaskEnvs(env, config.scale_actions)
        self.spaces = self.envs.spaces
        self.check_size(config.tasks or 1, config.trial_episodes)
        self.scales = Scales.unmeasured(self.spaces.input_size)
        policy: Policy = self.make_policy(generator(config.seed, "policy"), **modules)
        self._policy, self.state_size = policy.to(config.device), policy.state_size
        self._parts = [*policy.modules(), *policy.parameters()]
        self.draw_extras(generator(config.seed, "extras"))
        parameters = [*policy.named_parameters(), *self.extras.named_parameters("extras")]
        self.ppo = PPO(parameters, config.max_grad_norm, betas=(0.9, 0.99))

    make_policy: Any
    """(rng, **modules) -> Policy."""

    def make_experience(
        self, spaces: Spaces, scales: Scales, clock: Clock, tasks: Sequence[Any] | None
    ) -> Experience:
        raise NotImplementedError

    def spaces_of(self, observations: Any, actions: Any) -> Spaces:
        """How it reads an env with these spaces. Those that it cannot play are refused."""
        self.spaces.check_same(observations, actions)
        return self.spaces

    @property
    def policy(self) -> Policy:
        """The whole network."""
        return self._policy

    @property
    def memory(self) -> nn.Module | None:
        """The recurrent part of the network: the very module, if one was given."""
        return self.policy.memory

    def agent(
        self,
        env: Any = None,
        *,
        episodes: int | None = None,
        seed: int | None = None,
        task: Any = None,
    ) -> SinglePlayer:
        """An empty memory, with `act(observation)` and `observe(step)`, for one trial.

        Args:
            env: The env that it will play, if not that of training. Wrappers such as
                `NormalizeObservation` in it are given the run's statistics.
            episodes: How many it should plan for; by default `trial_episodes`.
            seed: Seeds its actions; by default the run's seed.
            task: The env's task, which only an agent that `sees_task` reads.
        """
        spaces = self.spaces
        if env is not None:
            spaces = self.spaces_of(env.observation_space, env.action_space)
        elif isinstance(self.source.env, SpacesOnly) and self.statistics():
            raise ValueError(
                "this agent was trained behind wrappers with running statistics; call agent(env), "
                "so that those of your env are set to them"
            )
        episodes = whole(
            "episodes", self.config.trial_episodes if episodes is None else episodes, 1
        )
        rng = generator(self.config.seed if seed is None else seed, "agent")
        horizon = horizon_of(env) if isinstance(getattr(env, "unwrapped", None), TaskEnv) else None
        tasks = None if task is None else [task]
        with self.acting(env):
            actor = self._actor(spaces, self.scales, episodes, horizon, rng, tasks, kind=SoloActor)
        return SinglePlayer(actor, spaces, self.scales.masked, env, torch_threads)

    def player(
        self, spec: Spec, rng: np.random.Generator, tasks: Sequence[Any] | None = None
    ) -> Player:
        """`agent` for `spec.num_tasks` tasks at once. The benchmark calls this."""
        spaces = self.spaces_of(spec.observation_space, spec.action_space)
        horizon = None if spec.distribution is None else spec.horizon
        with self.acting():
            actor = self._actor(spaces, self.scales, spec.episodes, horizon, rng, tasks)
        return Player(actor, spaces, whole("spec.num_tasks", spec.num_tasks, 1), 1, torch_threads)

    def check_trial(self, episodes: int) -> str:
        """A few words if trials of so many episodes are not those of its training."""
        trained = self.config.trial_episodes
        return "" if episodes == trained else f"trained with trial_episodes={trained}"

    def play(
        self, tasks: Sequence[Any], scales: Scales, rng: np.random.Generator
    ) -> tuple[Episodes, Decisions]:
        """One trial on each task, with arrays of (trials, steps, 1, …)."""
        config, episodes = self.config, self.config.trial_episodes
        self._check_parts()
        actor = self._actor(self.spaces, scales, episodes, None, rng, tasks, record=True)
        played = self.envs.play(tasks, actor, rng, 1, episodes, config.max_steps)
        return played, actor.decisions()

    def measured_scales(self) -> Scales:
        """Those of training so far, or before any training those of a few trials."""
        if self.scales.steps:
            return self.scales
        count = min(_FIRST_TRIALS, self.config.tasks or _FIRST_TRIALS)
        rng = generator(self.config.seed, "scales")
        return self.measure(self.play(self.envs.sample_tasks(count, rng), self.scales, rng)[0])

    def measure(self, played: Episodes) -> Scales:
        """The scales of an env, from the untrained policy's first trials on it."""
        return self.scales.including(played)

    def default_env_steps(self) -> int:
        return self.config.run_length(self.measured_scales().trial_length, self.spaces)

    def check_size(self, trials: int, steps: float) -> None:
        """Refuse a batch that would not fit in memory."""
        each = steps * self.config.numbers_per_step(self.spaces)
        if trials * each > MAX_ENTRIES:
            raise ValueError(
                f"a batch of {trials:,} trials of {steps:,.0f} steps would hold about "
                f"{trials * each:,.0f} numbers, and the limit is {MAX_ENTRIES:,}; tasks="
                f"{int(MAX_ENTRIES / each):,} would fit"
            )

    def scores(self) -> dict[str, float]:
        """Mean returns on validation tasks, beside an episode's optimum if the env states it."""
        scales, native = self.measured_scales(), self.envs.native
        steps = _SUMMARY_STEPS_NATIVE if native else _SUMMARY_STEPS_COPIED
        count = min(_SUMMARY_TRIALS, max(8, round(steps / scales.trial_length)))
        rng = generator(self.config.seed, "summary")
        tasks = self.envs.sample_tasks(count, rng, "validation")
        scores = mean_returns(self.play(tasks, scales, rng)[0])
        if native and (best := self.source.env.unwrapped.optimal_values(tasks)) is not None:
            scores["optimal_episode_return"] = float(best.mean())
        return scores

    def state_dict(self) -> dict[str, Any]:
        self._check_parts()
        return {
            "policy": self.policy.state_dict(),
            "extras": self.extras.state_dict(),
            "optimiser": self.ppo.state_dict(),
            "scales": asdict(self.scales),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. One that does not fit is refused, and nothing changes."""
        scales = self.scales.restored(state["scales"])
        check_tensors(state["policy"], self.policy.state_dict(), "policy.")
        check_tensors(state["extras"], self.extras.state_dict(), "extras.")
        self.ppo.load_state_dict(state.get("optimiser", {}))
        self.policy.load_state_dict(state["policy"])
        self.extras.load_state_dict(state["extras"])
        self.scales = scales

    def _actor(
        self,
        spaces: Spaces,
        scales: Scales,
        episodes: int,
        horizon: int | None,
        rng: np.random.Generator,
        tasks: Sequence[Any] | None = None,
        record: bool = False,
        kind: type[TrialActor] = TrialActor,
    ) -> TrialActor:
        # Only our own envs' limits are their episodes' lengths. Otherwise go by training's longest.
        if horizon is None or scales.shortest != scales.longest:
            horizon = scales.longest
        begin = partial(self._begin_trials, spaces, scales, episodes, horizon, tasks)
        return kind(self.policy, spaces, begin, rng, self.config.clear_memory, record)

    def _begin_trials(
        self, spaces: Spaces, scales: Scales, episodes: int, horizon: int, tasks: Any, rows: slice
    ) -> tuple[Clock, Experience]:
        clock = Clock(rows.stop - rows.start, episodes, horizon)
        shown = None if tasks is None else tasks[rows]
        return clock, self.make_experience(spaces, scales, clock, shown)

    def _check_parts(self) -> None:
        parts = [*self.policy.modules(), *self.policy.parameters()]
        if [*map(id, parts)] != [*map(id, self._parts)]:
            raise ValueError(
                "a part of the policy was replaced, so a saved run would not load; put it back, "
                "and give your own when making the agent, as memory=... or RL2's encoder=..."
            )


def mean_returns(played: Episodes) -> dict[str, float]:
    returns = played.episode_returns()[:, 0].mean(axis=0)
    return {
        "trial_return": float(returns.sum()),
        "first_episode_return": float(returns[0]),
        "last_episode_return": float(returns[-1]),
    }
