"""RL² and RL³, as users call them."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from torch import nn

from metarl_agents.agents.base import Agent
from metarl_agents.interface import Spec
from metarl_agents.memory.acting import Clock, Trials
from metarl_agents.memory.networks import Policy, prepare_memory
from metarl_agents.memory.players import Player, SinglePlayer
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.tasks import horizon_of
from metarl_agents.runs.run import torch_threads
from metarl_agents.runs.spaces import SpacesOnly
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.checks import whole
from metarl_envs.streams import generator

if TYPE_CHECKING:
    from metarl_agents.memory.trainer import TrialTrainer


class MemoryAgent(Agent):
    """A meta-learner that adapts within a trial, with no gradient step."""

    @property
    def trainer(self) -> "TrialTrainer":
        return cast("TrialTrainer", super().trainer)

    @property
    def policy(self) -> Policy:
        """The whole network."""
        return self.trainer.policy

    @property
    def memory(self) -> nn.Module | None:
        """The recurrent part of the network: the very module, if one was given."""
        return self.trainer.policy.memory

    @memory.setter
    def memory(self, memory: nn.Module) -> None:
        own, width = self.memory, self.config.hidden_size
        if own is None or prepare_memory(own, width) != prepare_memory(memory, width):
            raise ValueError(
                "a new memory must read and give the widths of the one that it replaces; "
                f"for others, make the agent as {type(self).__name__}(env, memory=...)"
            )
        self.policy.memory = memory.to(self.config.device)
        self._run.use_modules({"memory": memory})

    def agent(
        self, env: Any = None, *, episodes: int | None = None, seed: int | None = None
    ) -> SinglePlayer:
        """An empty memory, with `act(observation)` and `observe(step)`, for one trial.

        Args:
            env: The env that it will play, if not that of training. Wrappers such as
                `NormalizeObservation` in it are given the run's statistics.
            episodes: How many it should plan for; by default `trial_episodes`.
            seed: Seeds its actions; by default the run's seed.
        """
        trainer = self.trainer
        spaces = trainer.spaces
        if env is not None:
            spaces = trainer.spaces_of(env.observation_space, env.action_space)
            with self._run.playing(env):
                pass  # the env keeps the statistics that this gives it
        elif isinstance(self._run.source.env, SpacesOnly) and self.statistics():
            raise ValueError(
                "this agent was trained behind wrappers with running statistics; call agent(env), "
                "so that those of your env are set to them"
            )
        episodes = self.config.trial_episodes if episodes is None else episodes
        rng = generator(self.config.seed if seed is None else seed, "agent")
        horizon = horizon_of(env) if isinstance(getattr(env, "unwrapped", None), TaskEnv) else None
        trials = self._begin(spaces, 1, whole("episodes", episodes, 1), horizon, rng)
        return SinglePlayer(trials, torch_threads, needs_masks=trainer.scales.masked)

    def player(self, spec: Spec, rng: np.random.Generator) -> Player:
        """`agent` for `spec.num_tasks` tasks at once. The benchmark calls this."""
        spaces = self.trainer.spaces_of(spec.observation_space, spec.action_space)
        horizon = None if spec.distribution is None else spec.horizon
        count = whole("spec.num_tasks", spec.num_tasks, 1)
        return Player(self._begin(spaces, count, spec.episodes, horizon, rng), torch_threads)

    def _begin(
        self,
        spaces: Spaces,
        count: int,
        episodes: int,
        horizon: int | None,
        rng: np.random.Generator,
    ) -> Trials:
        scales = self.trainer.scales
        # Only our own envs' limits are their episodes' lengths. Otherwise go by training's longest.
        if horizon is None or scales.shortest != scales.longest:
            horizon = scales.longest
        return self.trainer.begin(spaces, scales, Clock(count, episodes, horizon), rng)


class RL2(MemoryAgent):
    """A recurrent policy that adapts in its memory, on any env with tasks.

    `memory=` takes a module like `nn.GRU` in place of the LSTM.
    """

    algorithm = "rl2"


class RL3(MemoryAgent):
    """A policy that reads counts and value estimates from its trial, on a tabular env with tasks.

    One network serves every action, so a trained agent plays any number of actions and states.
    """

    algorithm = "rl3"
