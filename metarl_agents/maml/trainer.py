"""MAML for reinforcement learning: Algorithm 3 of Finn et al. 2017 (arXiv 1703.03400)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from metarl_agents.maml.batches import Batch, in_blocks, make_batch, thinned
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.learner import Learner, mean_returns
from metarl_agents.maml.per_task import Changes, Pass, TaskPolicies
from metarl_agents.rl.advantages import estimate_advantages
from metarl_agents.rl.outputs import Gaussian
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.trpo import Surrogate, trpo_step
from metarl_envs.streams import generator


class MAMLTrainer(Learner):
    """Learns a policy that a few policy-gradient steps adapt to a new task."""

    Config: ClassVar[Any] = MAMLConfig

    def step(self) -> dict[str, float]:
        """One iteration. Every random stream comes from the seed and the iteration's number."""
        config = self.config
        rng = generator(config.seed, "maml", "train", self.iteration)
        with self.working(commit=True):
            if getattr(config, "uniform_bonus", 0) and self.spaces.choices:
                self.meta.soften(self.iteration)
            tasks = self.envs.sample_tasks(config.tasks, rng)
            policies = self.initial_policies(config.tasks)
            batches = [self.weigh(policies, self.play(tasks, policies, rng))]
            for index in range(config.inner_steps):
                policies = self.adapted(batches[-1], index)
                batches.append(self.weigh(policies, self.play(tasks, policies, rng)))
            outcome = self.outer_step(batches, rng)
        self.iteration += 1
        return mean_returns([batch.mean_return for batch in batches]) | outcome

    def weigh(self, policies: TaskPolicies, episodes: Episodes) -> Batch:
        """Give each step its advantage A, by GAE against a linear baseline for each task."""
        config = self.config
        how = config.gae_lambda, config.robust_baseline, config.reward_baseline
        inner = outer = estimate_advantages(episodes, config.discount, *how)
        if config.outer_discount is not None:
            outer = estimate_advantages(episodes, config.outer_discount, *how)
        return make_batch(policies, episodes, inner, outer, config.average_visits)

    def inner_objective(self, played: Pass) -> torch.Tensor:
        """REINFORCE's mean of A log π over each task's steps, summed over the tasks.

        "lvc" has A π / π_played in its place. The gradient is the same, but the Hessian gains
        A ∇log π ∇log πᵀ: the effect of θ on which episodes are played.
        """
        terms = played.log_probs
        if self.config.estimator == "lvc":
            terms = (terms - played.batch.log_probs).exp()
        return (played.batch.inner_weights * terms).sum()

    def inner_step(self, played: Pass, index: int) -> Changes:
        """θ′ − θ = α ∇J(θ) for each task, in inner step number `index`."""
        objective, sizes = self.inner_objective(played), self.step_sizes(played, index)
        if not index and self.config.entropy_penalty and isinstance(played.outputs, Gaussian):
            entropy = (played.batch.shares * played.outputs.log_std.sum(-1)).sum()
            objective = objective - self.config.entropy_penalty * entropy
        gradients = played.gradient(objective, self.config.first_order, low_rank=True)
        return {name: sizes[name] * gradient for name, gradient in gradients.items()}

    def replay(self, batches: Sequence[Batch], differentiable: bool = True) -> list[Pass]:
        """Adapt again on the same episodes, from θ as it is now: each policy on its own batch."""
        with torch.enable_grad():
            passes = [self.initial_policies(batches[0].count, differentiable).on(batches[0])]
            for index, batch in enumerate(batches[1:]):
                changes = self.inner_step(passes[-1], index)
                passes.append(passes[-1].policies.moved(changes).on(batch))
        return passes

    def scored(self, passes: Sequence[Pass]) -> Sequence[Pass]:
        """Those whose return the outer step maximises."""
        return passes[1:] if self.config.score_every_step else passes[-1:]

    def surrogates(self, batches: Sequence[Batch]) -> Iterator[Surrogate]:
        """The gain and KL divergence of some tasks' adapted policies, as functions of θ."""
        config, passes = self.config, self.replay(batches, torch.is_grad_enabled())
        share = 1 / (config.tasks * len(self.scored(passes)))
        yield from (each.surrogate(share) for each in self.scored(passes))
        # Adapted policies that are all but deterministic would let the first one go anywhere.
        if config.limit_initial_kl or (config.fixed_exploration and not self.meta.built_in):
            yield passes[0].exploration(share, config.uniform_bonus)

    def outer_step(self, batches: Sequence[Batch], rng: np.random.Generator) -> dict[str, float]:
        """One TRPO step on θ, differentiating through the inner steps."""
        config = self.config
        few = thinned(batches, config.fisher_steps, rng)
        gain, kl, backtracks = trpo_step(
            self.meta.learned().values(),
            [partial(self.surrogates, block) for block in in_blocks(batches)],
            config.kl_limit(self.iteration),
            cg_iterations=config.cg_iterations,
            cg_damping=config.cg_damping,
            line_search_steps=config.line_search_steps,
            backtrack_ratio=config.backtrack_ratio,
            fisher_blocks=[partial(self.surrogates, b) for b in in_blocks(few)] if few else (),
            units=self.meta.units,
        )
        return {"surrogate_gain": gain, "kl": kl, "backtracks": float(backtracks)}
