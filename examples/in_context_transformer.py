"""In-context RL: a small transformer imitates a learner's histories, then learns in its context.

This is Algorithm Distillation (Laskin et al. 2022) on a bandit. It takes no gradient step when it
is scored: what it knows of a new task is only the pulls and rewards in its context.
"""

import numpy as np
import torch
import tyro
from torch import nn

from metarl_agents import evaluate
from metarl_agents.benchmark import render

SUITE, ARMS, PULLS = "bandit-k5-n10-v0", 5, 10
START = 2 * ARMS  # any other token is 2 × the arm pulled + its reward


class Transformer(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.tokens = nn.Embedding(START + 1, width)
        self.positions = nn.Parameter(0.3 * torch.randn(PULLS, width))
        layer = nn.TransformerEncoderLayer(
            width, 2, 2 * width, 0, batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(width, ARMS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """Logits of the pull that follows each of `tokens` (tasks, steps)."""
        steps = tokens.shape[1]
        causal = nn.Transformer.generate_square_subsequent_mask(steps)
        inputs = self.tokens(tokens) + self.positions[:steps]
        return self.head(self.layers(inputs, causal, is_causal=True))


def train(histories, updates: int) -> Transformer:
    actions, rewards = (torch.as_tensor(histories[key]).long() for key in ("actions", "rewards"))
    tokens = nn.functional.pad(2 * actions + rewards, (1, -1), value=START)
    model = Transformer()
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=updates)
    for rows in torch.randint(len(tokens), (updates, 128)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(tokens[rows]).mT, actions[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def agent_of(model: Transformer) -> type:
    class InContext:
        batched = True

        def __init__(self, spec, rng) -> None:
            self.tokens = torch.full((spec.num_tasks, 1), START)

        @torch.no_grad()
        def act(self, observations) -> np.ndarray:
            return model(self.tokens)[:, -1].argmax(-1).numpy()

        def observe(self, step) -> None:
            latest = torch.as_tensor(2 * step.action + step.reward).long()
            self.tokens = torch.cat([self.tokens, latest[:, None]], dim=1)

    return InContext


def main(
    tasks: int = 20_000, updates: int = 600, seed: int = 0, out: str = "histories.npz"
) -> float:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    taught = evaluate("bayes-index", SUITE, split="train", num_tasks=tasks, seed=seed, record=True)
    taught.trajectories.save(out)
    model = train(np.load(out), updates)  # the file needs only NumPy

    result = evaluate(agent_of(model), SUITE, name="transformer", training_seed=seed)
    print(render([result, evaluate("bayes-index", SUITE), evaluate("thompson", SUITE)], "markdown"))
    return result.mean


if __name__ == "__main__":
    tyro.cli(main)
