"""MAML for reinforcement learning: Algorithm 3 of Finn et al. 2017 (arXiv 1703.03400)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor

import metarl_envs
from metarl_agents.maml.acting import AdaptedPolicy, BatchPolicy
from metarl_agents.maml.advantages import estimate_advantages
from metarl_agents.maml.batches import Batch, make_batch
from metarl_agents.maml.config import MAX_INNER_STEPS, MAMLConfig
from metarl_agents.maml.inner_loop import InnerLoop, InnerStep
from metarl_agents.maml.networks import NONLINEARITIES
from metarl_agents.maml.objective import MetaObjective
from metarl_agents.maml.policies import CategoricalMLPPolicy, NormalMLPPolicy
from metarl_agents.maml.presets import check_is_env
from metarl_agents.maml.rollouts import Episodes, run_in_turn, run_lanes
from metarl_agents.maml.spaces import Spaces
from metarl_agents.maml.task_envs import TaskEnvs, check_keeps_task
from metarl_agents.maml.trust_region import trust_region_step
from metarl_envs import exact
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.checks import fits, whole
from metarl_envs.limits import MAX_LANES
from metarl_envs.streams import generator

Play = Callable[[BatchPolicy, np.random.Generator, int], Episodes]

# `summary` plays this many meta-batches, or stops at the env steps that take about a second.
_SUMMARY_ROUNDS = 25
_SUMMARY_STEPS_NATIVE = 600_000
_SUMMARY_STEPS_COPIED = 60_000


class MAMLTrainer:
    """Learns a policy that a few policy-gradient steps adapt to a new task."""

    curves = ("return_after_adaptation", "return_before_adaptation")
    training_only: tuple[str, ...] = ()

    def __init__(self, env: gym.Env[Any, Any], config: MAMLConfig) -> None:
        check_is_env(env)
        self.config = config
        self.iteration = 0
        self._envs = TaskEnvs(env, config.tasks, config.episodes)
        self._spaces = spaces = Spaces.of(env, config.scale_actions)
        if config.average_visits and not spaces.discrete:
            raise ValueError(f"average_visits needs Discrete actions, got {spaces.actions}")
        sizes = (spaces.input_size, *config.hidden_sizes, spaces.output_size)
        fits("the tasks' policies", config.tasks * sum(a * b for a, b in pairwise(sizes)))
        fits("one step of every episode", config.tasks * config.episodes * max(sizes))
        if isinstance(env, TaskEnv):  # others' episodes are checked as they grow
            steps = config.tasks * config.episodes * env.horizon
            fits("the episodes' observations", steps * spaces.input_size)
        self.policy = (CategoricalMLPPolicy if spaces.discrete else NormalMLPPolicy)(
            spaces.input_size,
            spaces.output_size,
            config.hidden_sizes,
            NONLINEARITIES[config.nonlinearity].function,
            seed=config.seed,
        ).to(config.device)
        self._inner = InnerLoop(self.policy, config)

    @property
    def finished(self) -> bool:
        return self.iteration >= self.config.iterations

    def step(self) -> dict[str, float]:
        """One outer step on new tasks. Every random stream comes from (seed, iteration)."""
        rng = generator(self.config.seed, "maml", "train", self.iteration)
        _, steps, played = self._try_new_tasks(rng, "train")
        scored = range(len(steps)) if self.config.score_every_step else [len(steps) - 1]
        after = {index: self._batch(played[index + 1], outer=True) for index in scored}
        max_kl = self.config.kl_limit(self.iteration)
        with torch.inference_mode():
            objective = MetaObjective(self._inner, steps, after)
            outcome = trust_region_step(objective, self._inner.flat(), max_kl, self.config)
        self._inner.assign(self._inner.named(outcome.params))
        self.iteration += 1
        return {
            **_mean_returns(played),
            "surrogate_gain": outcome.gain,
            "kl": outcome.kl,
            "backtracks": float(outcome.backtracks),
        }

    def adapt(
        self,
        env: gym.Env[Any, Any],
        steps: int | None = None,
        episodes: int | None = None,
        seed: int | None = None,
    ) -> AdaptedPolicy:
        """Take `steps` gradient steps on `env`'s current task, each on `episodes` new episodes.

        All three default to their values in training, and the trainer is left as it was.
        """
        check_is_env(env)
        check_keeps_task(env)
        self._spaces.check_same(env.observation_space, env.action_space)
        episodes = self.config.episodes if episodes is None else episodes
        count = whole("episodes", episodes, 1, MAX_LANES)
        seed = self.config.seed if seed is None else seed
        twin = metarl_envs.native_vector(env, count, autoreset_mode=AutoresetMode.SAME_STEP)
        play = partial(run_in_turn, env, count) if twin is None else partial(run_lanes, twin)
        return AdaptedPolicy(self._adapt(play, 1, steps, seed))

    def adapt_batch(
        self,
        envs: VectorEnv[Any, Any, Any],
        num_tasks: int,
        steps: int | None = None,
        seed: int = 0,
    ) -> BatchPolicy:
        """`adapt` to many tasks at once. The lanes of `envs` are `num_tasks` equal runs.

        Each gradient step takes one episode from every lane. Lanes that end early must autoreset.
        """
        if not isinstance(envs, VectorEnv):
            raise TypeError(
                f"adapt_batch needs a vector env, as made by gym.make_vec, got {envs!r}"
            )
        check_keeps_task(envs)
        self._spaces.check_same(envs.single_observation_space, envs.single_action_space)
        if envs.num_envs % whole("num_tasks", num_tasks, 1):
            raise ValueError(f"num_tasks must divide the {envs.num_envs} lanes, got {num_tasks}")
        return self._adapt(partial(run_lanes, envs), num_tasks, steps, seed)

    def summary(self) -> dict[str, float]:
        """Mean returns on unseen tasks, beside their exact optimum if the env is one of ours."""
        rng = generator(self.config.seed, "maml", "summary")
        rows: list[dict[str, float]] = []
        steps = 0
        most_steps = _SUMMARY_STEPS_NATIVE if self._envs.native else _SUMMARY_STEPS_COPIED
        while len(rows) < _SUMMARY_ROUNDS and steps < most_steps:
            tasks, _, played = self._try_new_tasks(rng, "validation")
            returns = _mean_returns(played)
            if self._envs.native:
                horizon = self._envs.lanes.horizon
                returns["optimal_return"] = float(exact.optimal_values(tasks, horizon).mean())
            rows.append(returns)
            steps += sum(episodes.alive.size for episodes in played)
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def state_dict(self) -> dict[str, Any]:
        """The policy's parameters under their own names, `log_step_scales` and `iteration`."""
        tensors = {name: value.detach().cpu().clone() for name, value in self._inner.params.items()}
        return {**tensors, "iteration": self.iteration}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. One that does not fit is refused, and nothing changes."""
        expected = {*self._inner.params, "iteration"}
        if set(state) != expected:
            raise ValueError(f"MAML's state must have {sorted(expected)}, got {sorted(state)}")
        iteration = whole("iteration", state["iteration"], 0)
        for name, own in self._inner.params.items():
            value = state[name]
            if not isinstance(value, Tensor) or value.shape != own.shape:
                given = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
                raise ValueError(
                    f"{name} must be a tensor of shape {tuple(own.shape)}, got {given}"
                )
            if not value.isfinite().all():
                raise ValueError(f"{name} must be finite, got NaN or infinity")
        self._inner.assign(state)
        self.iteration = iteration

    def _try_new_tasks(
        self, rng: np.random.Generator, split: str
    ) -> tuple[Any, Sequence[InnerStep], Sequence[Episodes]]:
        """Adapt to new tasks: those, the inner steps, and the episodes before and after each."""
        config = self.config
        tasks = self._envs.set_new_tasks(rng, split)
        play = partial(run_lanes, self._envs.lanes)
        inner_steps = self._inner_steps(play, config.tasks, config.inner_steps, rng)
        steps, played = zip(*inner_steps, strict=True)
        policy = BatchPolicy(steps[-1].adapted, self._spaces, config.tasks, rng)
        return tasks, steps, (*played, play(policy, rng, config.max_steps))

    def _adapt(self, play: Play, num_tasks: int, steps: int | None, seed: int) -> BatchPolicy:
        count = self.config.inner_steps if steps is None else steps
        count = whole("steps", count, 0, MAX_INNER_STEPS)
        rng = generator(seed, "maml", "adapt")
        networks, _ = self._inner.start(self._inner.flat())
        for step, _ in self._inner_steps(play, num_tasks, count, rng):
            networks = step.adapted
        return BatchPolicy(networks, self._spaces, num_tasks, rng)

    def _inner_steps(
        self, play: Play, num_tasks: int, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[InnerStep, Episodes]]:
        """Play, take a gradient step on those episodes, and repeat."""
        networks, step_sizes = self._inner.start(self._inner.flat())
        for sizes in islice(step_sizes, count):
            policy = BatchPolicy(networks, self._spaces, num_tasks, rng)
            episodes = play(policy, rng, self.config.max_steps)
            blocks = self._batch(episodes, outer=False)
            step = InnerStep(networks, self._inner.head, blocks, sizes)
            networks = step.adapted
            yield step, episodes

    def _batch(self, episodes: Episodes, outer: bool) -> list[Batch]:
        config, like = self.config, next(self.policy.parameters())
        discount = config.discount
        if outer and config.outer_discount is not None:
            discount = config.outer_discount
        advantages = estimate_advantages(episodes, discount, config.gae_lambda)
        average_visits = config.average_visits and not outer
        batch = make_batch(episodes, advantages, self._spaces, average_visits, like)
        return batch.blocks(max(config.hidden_sizes, default=1))


def _mean_returns(played: Sequence[Episodes]) -> dict[str, float]:
    between = (f"return_after_step_{number}" for number in range(1, len(played) - 1))
    names = ("return_before_adaptation", *between, "return_after_adaptation")
    return {name: float(run.returns().mean()) for name, run in zip(names, played, strict=True)}
