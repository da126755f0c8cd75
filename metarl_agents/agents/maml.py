"""MAML and its family, as users call them."""

from typing import TYPE_CHECKING, Any, cast

from metarl_agents.runs.run import torch_threads

if TYPE_CHECKING:
    import gymnasium as gym

    from metarl_agents.maml.acting import AdaptedPolicy, BatchPolicy
    from metarl_agents.maml.policies import CategoricalMLPPolicy, NormalMLPPolicy
    from metarl_agents.maml.trainer import MAMLTrainer


from metarl_agents.agents.base import Agent


class MAML(Agent):
    """Model-agnostic meta-learning, on any Gymnasium env with `sample_tasks` and `set_task`."""

    algorithm = "maml"

    @property
    def trainer(self) -> "MAMLTrainer":
        return cast("MAMLTrainer", self._run.trainer)

    @property
    def policy(self) -> "CategoricalMLPPolicy | NormalMLPPolicy":
        """The meta-learned network, before any adaptation."""
        return self.trainer.policy

    def adapt(
        self,
        env: "gym.Env[Any, Any]",
        steps: int | None = None,
        episodes: int | None = None,
        seed: int | None = None,
    ) -> "AdaptedPolicy":
        """A policy with `act(observation)`, after `steps` gradient steps on episodes of `env`.

        `steps` and `episodes` (a step) default to those of training. This agent is unchanged.
        """
        with torch_threads():
            return self.trainer.adapt(env, steps, episodes, seed)

    def adapt_batch(
        self, envs: Any, num_tasks: int, steps: int | None = None, seed: int = 0
    ) -> "BatchPolicy":
        """Adapt to many tasks at once: `envs` is a SAME_STEP vector env of equal runs of lanes."""
        with torch_threads():
            return self.trainer.adapt_batch(envs, num_tasks, steps, seed)
