"""What surrounds the algorithm in `trainer`: its env and policy, adapting on request, and state."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import nn

from metarl_agents.agent import Agent
from metarl_agents.interface import Spec
from metarl_agents.maml.acting import AdaptedPolicy, BatchPolicy, TaskActor, TrialActor
from metarl_agents.maml.batches import Batch
from metarl_agents.maml.config import MAX_INNER_STEPS
from metarl_agents.maml.forward import ForwardPass
from metarl_agents.maml.meta_parameters import MetaParameters
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.actors import Player
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.rollouts import Episodes, TaskEnvs, play_vector
from metarl_agents.rl.tasks import check_keeps_task
from metarl_envs.checks import fits, whole
from metarl_envs.limits import MAX_LANES
from metarl_envs.streams import generator

# `scores` plays this many meta-batches, or stops at the env steps that take about a second.
_SCORED_ROUNDS = 25
_SCORED_STEPS_NATIVE = 600_000
_SCORED_STEPS_OTHERS = 60_000


class Learner(Agent):
    """An agent that adapts by `adapted`, on batches from `weigh`."""

    modules = ("policy",)
    curves = ("return_after_adaptation", "return_before_adaptation")

    def build(self, env: EnvSource, policy: nn.Module | None = None) -> None:
        config = self.config
        self.envs = TaskEnvs(env, config.scale_actions, config.scale_pictures)
        self.envs.check_has_tasks()
        self.spaces = spaces = self.envs.spaces
        if config.average_visits and not spaces.choices:
            raise ValueError(f"average_visits needs Discrete actions, got {spaces.actions}")
        lanes = config.tasks * config.episodes
        fits("one step of every episode", lanes * max((spaces.output_size, *config.hidden_sizes)))
        horizon = self.envs.source.env.horizon if self.envs.native else 1
        fits("the episodes' observations", lanes * horizon * spaces.input_size)
        self._bind(policy)

    @abstractmethod
    def adapt_to(self, tasks: Sequence[Any], rng: np.random.Generator) -> list[Batch]: ...

    @abstractmethod
    def weigh(self, policies: TaskPolicies, episodes: Episodes) -> Batch: ...

    @abstractmethod
    def adapting(self) -> Sequence[str]: ...

    @abstractmethod
    def adapted(self, batch: Batch, index: int) -> TaskPolicies: ...

    @property
    def policy(self) -> nn.Module:
        """The meta-learned network, before any adaptation. Assign another to train that one."""
        return self.meta.policy

    @policy.setter
    def policy(self, policy: nn.Module) -> None:
        if policy is not self.policy:
            with self.acting():
                self._bind(policy)
            self.use_modules(policy=policy)

    @property
    def context_size(self) -> int:
        """Inputs of the policy after the observation, which adapt as the parameter `CONTEXT`."""
        return 0

    @property
    def decay_progress(self) -> float:
        """From 0 to 1 as the outer steps shrink: `progress`, unless `decay_iterations` is given."""
        span = self.config.decay_iterations
        return self.progress if span is None else min(1.0, self.iteration / int(span))

    def prepare(self) -> None:
        """Called when the policy is new, or has other parameters: add to `meta.extras` here."""
        size = sum(parameter.numel() for parameter in self.policy.parameters())
        fits("the tasks' policies", self.config.tasks * size)

    def initial_policies(self, count: int, differentiable: bool = False) -> TaskPolicies:
        return self.meta.start(count, self._adapting, differentiable)

    def play(self, tasks: Any, policies: TaskPolicies, rng: np.random.Generator) -> Episodes:
        config, actor = self.config, TaskActor(self.meta.network, policies, rng)
        return self.envs.play(tasks, actor, rng, config.episodes, max_steps=config.max_steps)

    def forward(self, policies: TaskPolicies, batch: Batch) -> ForwardPass:
        """Run `policies` on `batch`. A subclass's own methods never get a low-rank gradient."""
        names = "inner_objective", "step_sizes", "inner_step", "outer_step"
        ours = "metarl_agents.maml.trainer", "metarl_agents.maml.promp"
        return ForwardPass(policies, batch, all(getattr(self, n).__module__ in ours for n in names))

    @contextmanager
    def using_policy(self, commit: bool = False) -> Iterator[None]:
        """Around any use of the policy. Step sizes measured inside last only on a `commit`."""
        with torch.inference_mode(False), torch.enable_grad():
            if self.meta.refresh():
                self.prepare()
            self._adapting, before = self.adapting(), dict(self.meta.extras)
            try:
                yield
                before = self.meta.extras if commit else before
            finally:
                self.meta.extras = before

    def adapt(
        self, env: Any, steps: int | None = None, episodes: int | None = None, seed: Any = None
    ) -> AdaptedPolicy:
        """A policy with `act(observation)`, after `steps` gradient steps on `env`'s current task.

        Each is on `episodes` new episodes. All three default to their values in training, and
        this agent is left as it was.
        """
        config, masked = self.config, []
        envs = TaskEnvs(env, config.scale_actions, config.scale_pictures)
        self.spaces.check_same(envs.spaces.observations, envs.spaces.actions)
        envs.spaces = self.spaces
        lanes = whole("episodes", config.episodes if episodes is None else episodes, 1, MAX_LANES)

        def play(actor: TaskActor, rng: np.random.Generator) -> Episodes:
            played = envs.play(None, actor, rng, lanes, max_steps=config.max_steps)
            masked.append(played.masks is not None)
            return played

        with self.acting(envs.source.env):
            policy = self._adapt(play, 1, steps, config.seed if seed is None else seed)
        return AdaptedPolicy(policy, any(masked), envs.source.env)

    def adapt_batch(
        self, envs: Any, num_tasks: int, steps: int | None = None, seed: int = 0
    ) -> BatchPolicy:
        """`adapt` to many tasks at once. The lanes of `envs` are `num_tasks` equal runs.

        Each gradient step takes one episode from every lane.
        """
        if not isinstance(envs, VectorEnv):
            raise TypeError(
                f"adapt_batch needs a vector env, as made by gym.make_vec, got {envs!r}"
            )
        check_keeps_task(envs)
        self.spaces.check_same(envs.single_observation_space, envs.single_action_space)
        if envs.num_envs % whole("num_tasks", num_tasks, 1):
            raise ValueError(f"num_tasks must divide the {envs.num_envs} lanes, got {num_tasks}")

        def play(actor: TaskActor, rng: np.random.Generator) -> Episodes:
            return play_vector(envs, self.spaces, num_tasks, actor, rng, 1, self.config.max_steps)

        with self.acting(envs):
            return self._adapt(play, num_tasks, steps, seed)

    def player(self, spec: Spec, rng: np.random.Generator) -> Player:
        """A batched agent for trial suites, which adapts after each round of `episodes`."""
        self.spaces.check_same(spec.observation_space, spec.action_space)
        count = spec.num_tasks or 1
        with self.acting(), self.using_policy():
            start = self.initial_policies(count)
        actor = TrialActor(self.meta.network, start, rng, self.config.episodes, self._after_round)
        return Player(actor, self.spaces, count)

    def scores(self) -> dict[str, float]:
        """Mean returns on unseen tasks, beside their exact optimum if the env states it."""
        config, env = self.config, self.envs.source.env
        rng = generator(config.seed, "maml", "summary")
        rows: list[dict[str, float]] = []
        left = _SCORED_STEPS_NATIVE if self.envs.native else _SCORED_STEPS_OTHERS
        with self.using_policy():
            while len(rows) < _SCORED_ROUNDS and left > 0:
                tasks = self.envs.sample_tasks(config.tasks, rng, "validation")
                rows.append(named_returns(batches := self.adapt_to(tasks, rng)))
                if self.envs.native and (best := env.optimal_values(tasks)) is not None:
                    rows[-1]["optimal_return"] = float(best.mean())
                left -= config.tasks * sum(batch.actions.shape[1] for batch in batches)
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def state_dict(self) -> dict[str, Any]:
        """The policy's own state, and `meta.extras`."""
        with self.using_policy():
            return self.meta.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. One that does not fit is refused, and nothing changes."""
        with self.using_policy():
            self.meta.load_state_dict(state)

    def _bind(self, policy: nn.Module | None) -> None:
        before = vars(self).copy()
        try:
            self.meta = MetaParameters(policy, self.spaces, self.config, self.context_size)
            with self.using_policy():
                pass
        except BaseException:
            vars(self).update(before)
            raise

    def _adapt(
        self, play: Callable[..., Episodes], count: int, steps: int | None, seed: int
    ) -> BatchPolicy:
        steps = self.config.inner_steps if steps is None else steps
        rng = generator(seed, "maml", "adapt")
        with self.using_policy():
            network, policies = self.meta.network, self.initial_policies(count)
            for index in range(whole("steps", steps, 0, MAX_INNER_STEPS)):
                episodes = play(TaskActor(network, policies, rng), rng)
                policies = self.adapted(self.weigh(policies, episodes), index)
        return BatchPolicy(TaskActor(network, policies, rng))

    def _after_round(self, policies: TaskPolicies, episodes: Episodes, index: int) -> TaskPolicies:
        with self.acting(), self.using_policy():
            return self.adapted(self.weigh(policies, episodes), index)


def named_returns(batches: Sequence[Batch]) -> dict[str, float]:
    """The mean returns before and after each inner step, under their names."""
    between = (f"return_after_step_{number}" for number in range(1, len(batches) - 1))
    names = ("return_before_adaptation", *between, "return_after_adaptation")
    return {name: batch.mean_return for name, batch in zip(names, batches, strict=True)}
