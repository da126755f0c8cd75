"""MAML for reinforcement learning: Algorithm 3 of Finn et al. 2017 (arXiv 1703.03400).

θ is the meta-learned policy, and θ′ a task's policy after adapting. `Learner` plays the env and
saves the run. Its `meta` holds all that is meta-learned: θ, the step scales and the share of
`weigh`. The default preset adds to the paper; with `MAMLConfig()` every addition is off.

All tasks are computed together. A `Batch` is what the policies `played_by` did, with each task's
episodes end to end: its weights are (tasks, steps), and its `shares` average over a task's steps.
A `ForwardPass` runs policies on a `batch`, and has their `outputs` and the actions' `log_probs`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch, in_blocks, make_batch, thinned
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.forward import ForwardPass
from metarl_agents.maml.learner import Learner, named_returns
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.advantages import estimate_advantages
from metarl_agents.rl.outputs import Gaussian
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.trpo import Block, Surrogate, trpo_step
from metarl_envs.streams import generator

_CG_DAMPING = 1e-5  # added to the diagonal of the Fisher matrix
_MOST_COUNTED_KL = 10.0  # A policy that has changed by this much is all but deterministic.


class MAML(Learner):
    """Learns a policy that a few policy-gradient steps adapt to a new task.

    It trains on any Gymnasium env with `sample_tasks` and `set_task`. `policy=` is any
    `nn.Module` from observations (rows, size) to a distribution over actions.
    """

    Config: ClassVar[Any] = MAMLConfig

    def step(self) -> dict[str, float]:
        """One iteration: draw tasks, adapt to each, and move θ so that adapting pays more."""
        rng = generator(self.config.seed, "maml", "train", self.iteration)
        with self.using_policy(commit=True):  # keeps the step scales that `adapted` may measure
            batches = self.adapt_to(self.envs.sample_tasks(self.config.tasks, rng), rng)
            return named_returns(batches) | self.outer_step(batches, rng)

    def adapt_to(self, tasks: Sequence[Any], rng: np.random.Generator) -> list[Batch]:
        """Play `episodes` of each task with θ, and again after each inner step: a batch of each."""
        policies = self.initial_policies(len(tasks))  # θ, once for each task
        batches = [self.weigh(policies, self.play(tasks, policies, rng))]
        for index in range(self.config.inner_steps):
            policies = self.adapted(batches[-1], index)
            batches.append(self.weigh(policies, self.play(tasks, policies, rng)))
        return batches

    def weigh(self, policies: TaskPolicies, episodes: Episodes) -> Batch:
        """Give each step that `policies` played its advantage A, normalised within its task.

        A is GAE against a linear baseline. The batch's `outer_weights` are A over the task's number
        of steps, and 0 in the padding. Its `inner_weights` have (1 − m) A + m A₀ in place of A. A₀
        has a discount of 0, so it is less noisy but short-sighted, and the share m is meta-learned.
        """
        config, meta = self.config, self.meta
        robust, last_reward = config.baseline != "linear", config.baseline == "last-reward"
        estimate = partial(estimate_advantages, episodes, robust=robust, last_reward=last_reward)
        advantages = immediate = estimate(config.discount, config.gae_lambda)
        if config.immediate_share is not None:
            immediate = estimate(0.0, config.gae_lambda)
        share, by_visits = meta.immediate_share.item(), config.average_visits
        return make_batch(meta.network, policies, episodes, advantages, immediate, share, by_visits)

    # The inner step. `played` is each task's policy, run on that task's steps.

    def adapting(self) -> Sequence[str]:
        """The names of the parameters that the inner steps change, for `initial_policies`."""
        return self.meta.matching(self.config.inner_parameters or ["*"])

    def inner_objective(self, played: ForwardPass) -> Tensor:
        """REINFORCE's J, the mean of A log π(a | s) over a task's steps, summed over the tasks."""
        return (played.batch.inner_weights * played.log_probs).sum()

    def step_sizes(self, played: ForwardPass, index: int) -> dict[str, Tensor]:
        """α for each parameter, by name, in inner step number `index`, from 0.

        With `inner_kl`, its scale is a measured size times a meta-learned factor; otherwise 1.
        """
        size = self.config.inner_step_size * self.config.step_decay**index
        return dict(zip(self.meta.names, size * self.meta.step_scales(index), strict=True))

    def inner_step(self, played: ForwardPass, index: int) -> dict[str, Tensor]:
        """θ′ − θ = α ∇J(θ) by name, each (tasks, …)."""
        objective, sizes = self.inner_objective(played), self.step_sizes(played, index)
        if index == 0 and self.config.entropy_penalty and isinstance(played.outputs, Gaussian):
            entropy = (played.batch.shares * played.outputs.log_std.sum(-1)).sum()
            objective = objective - self.config.entropy_penalty * entropy
        gradients = played.gradient(objective, self.config.first_order)
        return {name: sizes[name] * gradient for name, gradient in gradients.items()}

    def adapted(self, batch: Batch, index: int) -> TaskPolicies:
        """The policies that played `batch`, after inner step number `index` on it."""
        self.meta.calibrate(batch)  # Once in a run, for `inner_kl`: measures the step scales.
        played = self.forward(batch.played_by, batch)
        changes, limit = self.inner_step(played, index), self.config.extra_step_kl
        if limit is not None and index >= self.config.inner_steps:  # only after training
            return played.moved_within(changes, limit)
        return played.policies.moved(changes)

    # The outer step.

    def replay(self, batches: Sequence[Batch], differentiable: bool = True) -> list[ForwardPass]:
        """Adapt again on the same episodes, from θ as it is now: each policy on its own batch.

        The last pass is θ′ on the episodes after adaptation, as a function of θ to autograd.
        """
        with torch.enable_grad():
            policies = self.initial_policies(batches[0].played_by.count, differentiable)
            passes = []
            for index, batch in enumerate(batches[:-1]):
                passes.append(self.forward(policies, batch.blended(self.meta.immediate_share)))
                policies = passes[-1].policies.moved(self.inner_step(passes[-1], index))
            return [*passes, self.forward(policies, batches[-1])]

    def surrogates(self, batches: Sequence[Batch], bonus: float = 0.0) -> Iterator[Surrogate]:
        """TRPO maximises the sum of these gains, and limits the sum of their KL divergences.

        The first gain is the mean of A π_θ′ / π_played over the steps after adaptation. The second
        is −`bonus` × how far π_θ is from random play, over the steps before. Each KL divergence is
        from the policy that played those steps.
        """
        config, passes = self.config, self.replay(batches, torch.is_grad_enabled())
        yield passes[-1].surrogate(1 / config.tasks)
        if config.uniform_bonus is not None:
            yield passes[0].towards_random_play(1 / config.tasks, bonus)

    def outer_step(self, batches: Sequence[Batch], rng: np.random.Generator) -> dict[str, float]:
        """One TRPO step on all that is meta-learned, differentiating through the inner steps."""
        config, bonus = self.config, 0.0
        if config.uniform_bonus:
            # MAML's gradient ignores that θ also plays the first episodes, so θ may stop exploring.
            # That matters as much as the inner step changes the policy, so the bonus grows with it.
            kl = ForwardPass(batches[1].played_by, batches[0]).kl_from(batches[0].outputs)
            bonus = config.uniform_bonus * kl.clamp(max=_MOST_COUNTED_KL).mean().item()

        def blocks(batches: Sequence[Batch]) -> list[Block]:  # a few tasks at a time, for speed
            return [partial(self.surrogates, block, bonus) for block in in_blocks(batches)]

        fisher_batches = thinned(batches, config.fisher_steps, rng)
        gain, kl_taken, backtracks = trpo_step(
            self.meta.learned().values(),
            blocks(batches),
            max_kl=config.max_kl * config.kl_decay**self.decay_progress,
            cg_iterations=config.cg_iterations,
            cg_damping=_CG_DAMPING,
            fisher_blocks=blocks(fisher_batches) if fisher_batches else (),
        )
        return {"surrogate_gain": gain, "kl": kl_taken, "backtracks": float(backtracks)}


MAMLTrainer = MAML
