"""MAML and its family, as users call them."""

from typing import TYPE_CHECKING, Any, cast

from metarl_agents.agents.base import Agent
from metarl_agents.runs.run import torch_threads

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from metarl_agents.interface import Spec
    from metarl_agents.maml.acting import AdaptedPolicy, BatchPolicy
    from metarl_agents.maml.player import Player
    from metarl_agents.maml.trainer import MAMLTrainer


class MAML(Agent):
    """Model-agnostic meta-learning, on any Gymnasium env with `sample_tasks` and `set_task`.

    `policy=` is any `nn.Module` from observations (rows, size) to a distribution over actions.
    """

    algorithm = "maml"

    @property
    def trainer(self) -> "MAMLTrainer":
        return cast("MAMLTrainer", super().trainer)

    @property
    def policy(self) -> "nn.Module":
        """The meta-learned network, before any adaptation. Assign another to train that one."""
        return self.trainer.policy

    @policy.setter
    def policy(self, policy: "nn.Module") -> None:
        if policy is not self.policy:
            with torch_threads():
                self.trainer.policy = policy
            self._run.use_modules({"policy": policy})

    def adapt(
        self,
        env: Any,
        steps: int | None = None,
        episodes: int | None = None,
        seed: int | None = None,
    ) -> "AdaptedPolicy":
        """A policy with `act(observation)`, after `steps` gradient steps on episodes of `env`.

        `steps` and `episodes` (a step) default to those of training. This agent is unchanged.
        """
        with self._run.playing(env):
            return self.trainer.adapt(env, steps, episodes, seed)

    def adapt_batch(
        self, envs: Any, num_tasks: int, steps: int | None = None, seed: int = 0
    ) -> "BatchPolicy":
        """Adapt to many tasks at once: the lanes of `envs` are `num_tasks` equal runs."""
        with self._run.playing(envs):
            return self.trainer.adapt_batch(envs, num_tasks, steps, seed)

    def player(self, spec: "Spec", rng: "np.random.Generator") -> "Player":
        """A batched agent for trial suites, which adapts after each round of `episodes`."""
        return self.trainer.player(spec, rng)


class MetaSGD(MAML):
    """MAML with a meta-learned step size for every number in the policy."""

    algorithm = "meta-sgd"


class ANIL(MAML):
    """MAML in which only the last layer adapts."""

    algorithm = "anil"


class CAVIA(MAML):
    """MAML in which only a context adapts. A `policy=` gets `context_size` more inputs."""

    algorithm = "cavia"


class ProMP(MAML):
    """MAML that also learns how to explore before adapting, with PPO as its outer step."""

    algorithm = "promp"
