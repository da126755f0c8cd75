"""Gradient against memory: MAML, RL² and RL³ after the same env steps, in one table and figure."""

import gymnasium as gym
import tyro
from matplotlib.figure import Figure

from metarl_agents import MAML, RL2, RL3, evaluate, figures
from metarl_agents.benchmark import render


def main(
    env_steps: int = 1_000_000,
    seeds: tuple[int, ...] = (0, 1, 2),
    num_tasks: int | None = None,
    out: str = "equal-budget.png",
) -> list:
    env = gym.make("metarl_envs:metarl/TabularMDP-v0")
    # MAML takes its gradient step halfway through the trial. The others adapt at every step.
    methods = {
        "MAML": (MAML, {"tasks": 200, "episodes": 5, "inner_steps": 1}),
        "RL²": (RL2, {"trial_episodes": 10}),
        "RL³": (RL3, {"trial_episodes": 10}),
    }
    agents = {
        name: [kind(env, seed=seed, env_steps=env_steps, **settings).learn() for seed in seeds]
        for name, (kind, settings) in methods.items()
    }
    results = [
        evaluate(agent, "mdp-10-v0", name=name, num_tasks=num_tasks)
        for name, runs in agents.items()
        for agent in runs
    ]
    print(render(results, "markdown"))

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    training, trial = figure.subplots(1, 2, sharey=True)
    colours = dict(zip(methods, ("C0", "C1", "C2"), strict=True))
    figures.plot_training(training, agents, colours=colours)
    training.set_ylabel("return of a late episode, in training")
    figures.plot_episodes(trial, results, colours=colours)
    figure.savefig(out, dpi=120)
    return results


if __name__ == "__main__":
    tyro.cli(main)
