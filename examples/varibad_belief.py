"""VariBAD's belief beside the exact posterior, on a bandit and on its paper's grid.

Each panel shows the reward that is expected of each arm or cell, at each step of one test trial.
"""

import matplotlib.pyplot as plt
import numpy as np

from metarl_agents import VariBAD, evaluate
from metarl_agents.benchmark import SUITES
from metarl_agents.interface import Step


def earlier(counts):
    """The sums over the steps before each one."""
    return counts.cumsum(0) - counts


def bandit(agent, task=0):
    """The learned and the exact expectations, (steps, arms). The prior of an arm is Beta(1, 1)."""
    played = evaluate(agent, "bandit-k5-n10-v0", num_tasks=task + 1, record="states").trajectories
    seen = played.observations[task, :5]
    pulls = Step(seen, np.arange(5), None, seen, np.ones(5, bool))
    pulled = np.eye(5)[played.actions[task]]
    exact = (1 + earlier(pulled * played.rewards[task, :, None])) / (2 + earlier(pulled))
    return agent.expected_rewards(played.states[task], pulls), exact


def grid(agent, task=0):
    """The same, (steps, cells), for a move into each cell. It pays 1 at the goal, or else −0.1."""
    played = evaluate(agent, "varibad-grid-v0", num_tasks=200, record="states").trajectories
    cells = played.observations  # one-hot
    following = np.roll(cells, -1, axis=1)
    following[played.dones] = played.final_observations.reshape(-1, 25)

    # The decoder knows only the moves that the policy makes, so those are the ones to ask about.
    moved = (cells != following).any(-1) & ~played.dones
    moves = Step(cells[moved], played.actions[moved], None, following[moved], played.dones[moved])
    into = following[moved]
    learned = agent.expected_rewards(played.states[task], moves) @ into
    learned = np.where(into.any(0), learned / into.sum(0).clip(1), np.nan)

    entered, paid = following[task], played.rewards[task, :, None] > 0
    refuted = np.where(paid, 1 - entered, entered)
    possible = (earlier(refuted) == 0) & ~np.isin(range(25), [0, 1, 5, 6])
    return learned, -0.1 + 1.1 * possible / possible.sum(1, keepdims=True)


def trained(suite, **settings):
    env = SUITES[suite].make_training_env()
    return VariBAD(env, trial_episodes=SUITES[suite].episodes, **settings).learn()


def draw(beliefs, out):
    figure, axes = plt.subplots(2, 2, figsize=(9, 4.6), layout="constrained")
    for row, (name, pair) in zip(axes, beliefs.items(), strict=True):
        for ax, values, title in zip(row, pair, ("VariBAD", "exact posterior"), strict=True):
            image = ax.imshow(values.T, vmin=-0.1, vmax=1, aspect="auto", origin="lower")
            ax.set(title=title, xlabel="steps so far", ylabel=name)
    figure.colorbar(image, ax=axes, label="expected reward")
    figure.savefig(out, dpi=100)
    plt.close(figure)


def main(out="varibad-belief.png", **settings):
    beliefs = {
        "arm": bandit(trained("bandit-k5-n10-v0", **settings)),
        "cell": grid(trained("varibad-grid-v0", **settings)),
    }
    draw(beliefs, out)
    return beliefs


if __name__ == "__main__":
    main()
