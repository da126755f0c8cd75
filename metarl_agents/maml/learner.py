"""What surrounds the algorithm in `trainer`: its env and policy, adapting on request, and state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn

from metarl_agents.interface import Spec
from metarl_agents.maml.acting import AdaptedPolicy, BatchPolicy, TaskActor
from metarl_agents.maml.batches import Batch
from metarl_agents.maml.config import MAX_INNER_STEPS
from metarl_agents.maml.meta_parameters import MetaParameters
from metarl_agents.maml.per_task import Changes, Pass, TaskPolicies
from metarl_agents.maml.player import Player
from metarl_agents.rl import running
from metarl_agents.rl.rollouts import Episodes, TaskEnvs, play_vector
from metarl_agents.rl.tasks import check_keeps_task
from metarl_envs.checks import fits, whole
from metarl_envs.limits import MAX_LANES
from metarl_envs.streams import generator

# `summary` plays this many meta-batches, or stops at the env steps that take about a second.
_SUMMARY_ROUNDS = 25
_SUMMARY_STEPS_NATIVE = 600_000
_SUMMARY_STEPS_OTHERS = 60_000


class Learner(ABC):
    """Anything that adapts by `inner_step` on batches from `weigh`."""

    uses_lanes = True
    modules = ("policy",)
    curves = ("return_after_adaptation", "return_before_adaptation")
    training_only: tuple[str, ...] = ()

    def __init__(self, env: Any, config: Any, policy: nn.Module | None = None) -> None:
        self.config, self.iteration = config, 0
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
    def weigh(self, policies: TaskPolicies, episodes: Episodes) -> Batch: ...

    @abstractmethod
    def inner_step(self, played: Pass, index: int) -> Changes: ...

    @property
    def policy(self) -> nn.Module:
        """The meta-learned network, before any adaptation. Assign another to train that one."""
        return self.meta.policy

    @policy.setter
    def policy(self, policy: nn.Module) -> None:
        if policy is not self.policy:
            self._bind(policy)

    @property
    def finished(self) -> bool:
        return bool(self.iteration >= self.config.iterations)

    @property
    def context_size(self) -> int:
        """Inputs of the policy after the observation, which adapt as the parameter `CONTEXT`."""
        return 0

    def adapting(self) -> Sequence[str]:
        """The names of the parameters that the inner steps change."""
        return self.meta.matching(self.config.inner_parameters or ["*"])

    def prepare(self) -> None:
        """Called when the policy is new, or has other parameters: add to `meta.extras` here."""
        size = sum(each.numel() for each in self.policy.parameters())
        fits("the tasks' policies", self.config.tasks * size)

    def initial_policies(self, count: int, differentiable: bool = False) -> TaskPolicies:
        return self.meta.start(count, self._adapting, differentiable)

    def step_sizes(self, played: Pass, index: int) -> dict[str, Tensor]:
        """α for each parameter, by name."""
        return self.meta.step_sizes(index, played.policies.differentiable)

    def play(self, tasks: Any, policies: TaskPolicies, rng: np.random.Generator) -> Episodes:
        config, actor = self.config, TaskActor(policies, rng)
        return self.envs.play(tasks, actor, rng, config.episodes, max_steps=config.max_steps)

    def adapted(self, batch: Batch, index: int) -> TaskPolicies:
        """The policies that played `batch`, after inner step number `index` on it."""
        played, limit = batch.played_by.on(batch), self.config.extra_step_kl
        self.meta.calibrate(batch)
        changes = self.inner_step(played, index)
        if limit is not None and index >= self.config.inner_steps:
            return played.moved_within(changes, limit)
        return played.policies.moved(changes)

    @contextmanager
    def working(self, commit: bool = False) -> Iterator[None]:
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
        """Take `steps` gradient steps on `env`'s current task, each on `episodes` new episodes.

        All three default to their values in training, and the trainer is left as it was.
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

        with running.kept(envs.source.env):
            policy = self._adapt(play, 1, steps, config.seed if seed is None else seed)
        return AdaptedPolicy(policy, any(masked))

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

        return self._adapt(play, num_tasks, steps, seed)

    def player(self, spec: Spec, rng: np.random.Generator) -> Player:
        """A batched agent for trial suites, which adapts after each round of `episodes`."""
        self.spaces.check_same(spec.observation_space, spec.action_space)
        return Player(self, spec.num_tasks or 1, rng)

    def summary(self) -> dict[str, float]:
        """Mean returns on unseen tasks, beside their exact optimum if the env states it."""
        config, source = self.config, self.envs.source
        rng = generator(config.seed, "maml", "summary")
        rows: list[dict[str, float]] = []
        left = _SUMMARY_STEPS_NATIVE if self.envs.native else _SUMMARY_STEPS_OTHERS
        with self.working(), running.kept(source.env):
            while len(rows) < _SUMMARY_ROUNDS and left > 0:
                tasks = self.envs.sample_tasks(config.tasks, rng, "validation")
                policies = self.initial_policies(config.tasks)
                played = [self.play(tasks, policies, rng)]
                for index in range(config.inner_steps):
                    policies = self.adapted(self.weigh(policies, played[-1]), index)
                    played.append(self.play(tasks, policies, rng))
                rows.append(mean_returns([float(each.returns().mean()) for each in played]))
                if self.envs.native and (best := source.env.optimal_values(tasks)) is not None:
                    rows[-1]["optimal_return"] = float(best.mean())
                left -= sum(each.alive.size for each in played)
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def state_dict(self) -> dict[str, Any]:
        """The policy's own state, the step sizes and `iteration`."""
        with self.working():
            return self.meta.state_dict() | {"iteration": self.iteration}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. One that does not fit is refused, and nothing changes."""
        iteration = whole("iteration", state.get("iteration"), 0)
        with self.working(commit=True):
            self.meta.load_state_dict({k: v for k, v in state.items() if k != "iteration"})
        self.iteration = iteration

    def _bind(self, policy: nn.Module | None) -> None:
        before = vars(self).copy()
        try:
            self.meta = MetaParameters(policy, self.spaces, self.config, self.context_size)
            with self.working(commit=True):
                pass
        except BaseException:
            vars(self).update(before)
            raise

    def _adapt(
        self, play: Callable[..., Episodes], count: int, steps: int | None, seed: int
    ) -> BatchPolicy:
        steps = self.config.inner_steps if steps is None else steps
        rng = generator(seed, "maml", "adapt")
        with self.working():
            policies = self.initial_policies(count)
            for index in range(whole("steps", steps, 0, MAX_INNER_STEPS)):
                episodes = play(TaskActor(policies, rng), rng)
                policies = self.adapted(self.weigh(policies, episodes), index)
        return BatchPolicy(policies, rng)


def mean_returns(returns: Sequence[float]) -> dict[str, float]:
    """The returns before and after each inner step, under their names."""
    between = (f"return_after_step_{number}" for number in range(1, len(returns) - 1))
    names = ("return_before_adaptation", *between, "return_after_adaptation")
    return dict(zip(names, returns, strict=True))
