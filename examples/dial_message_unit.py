"""DIAL with another message unit: whole sampled messages, with a straight-through gradient."""

from torch import Tensor
from torch.distributions import OneHotCategorical

from metarl_agents import DIAL
from metarl_envs import lewis_v0


class SamplingDIAL(DIAL):
    def message_unit(self, logits: Tensor) -> Tensor:
        """From logits (games, agents, messages) to what the listeners get in training."""
        chances = logits.softmax(-1)
        return OneHotCategorical(chances).sample() + chances - chances.detach()


if __name__ == "__main__":
    env = lewis_v0.parallel_env(num_objects=4, num_messages=4)
    print(SamplingDIAL(env, seed=0).learn().summary())
