"""RIAL with its defaults on mpe2's simple_reference, against itself muted and against random play.

    python benchmarks/comm_simple_reference.py

Every team is scored through the env's own API on the same games, which training does not use.
"""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure
from mpe2 import simple_reference_v3

from metarl_agents import RIAL
from metarl_agents.results.statistics import mean_of

FIRST_GAME = 2**31  # training seeds the env below this


class RandomTeam:
    def __init__(self, choices: int) -> None:
        self.choices, self.rng = choices, np.random.default_rng(0)

    def reset(self) -> None:
        pass

    def act(self, observations: dict) -> dict:
        return {agent: self.rng.integers(self.choices) for agent in observations}


def play(team, env, games: int) -> np.ndarray:
    """Each game's return, averaged over the agents."""
    totals = np.zeros(games)
    for game in range(games):
        observations, _ = env.reset(seed=FIRST_GAME + game)
        team.reset()
        while env.agents:
            observations, rewards, *_ = env.step(team.act(observations))
            totals[game] += np.mean(list(rewards.values()))
    return totals


def interval(samples: np.ndarray) -> str:
    estimate = mean_of(samples)
    return f"{estimate.mean:.1f} ± {estimate.half_width:.1f}"


def main(
    seeds: int = 3,
    games: int = 300,
    picture: Path = Path("docs/images/rial-simple-reference.png"),
) -> None:
    env = simple_reference_v3.parallel_env()
    random = play(RandomTeam(env.action_space("agent_0").n), env, games)
    print(f"random play: {interval(random)}\n")
    print("| seed | RIAL | muted | RIAL − random | RIAL − muted |\n|---|---|---|---|---|")
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for seed in range(seeds):
        totals = []
        for mute, name in enumerate(["RIAL", "muted"]):
            agent = RIAL(env, num_messages=10, mute=bool(mute), seed=seed).learn()
            totals.append(play(agent.team(), env, games))
            scored = [row for row in agent.metrics if "greedy_return" in row]
            curve = np.transpose([(row["iteration"], row["greedy_return"]) for row in scored])
            axes.plot(*curve, f"C{mute}", label=None if seed else name)
        speaking, muted = totals
        cells = map(interval, (speaking, muted, speaking - random, speaking - muted))
        print(f"| {seed} | {' | '.join(cells)} |", flush=True)
    axes.axhline(random.mean(), color="grey", linestyle="--", label="random play")
    axes.set(
        xlabel="epochs", ylabel="greedy return", title="simple_reference: a line for each seed"
    )
    axes.legend()
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    tyro.cli(main)
