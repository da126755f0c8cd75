"""RL² and RL³ with their defaults, on the test tasks: the tables of docs/memory.md.

    python benchmarks/memory_results.py [PART ...] [--seeds 0 1 2] [--out FOLDER]

A part is one of PARTS, or `rl2:SUITE` or `rl3:SUITE`. With no part it runs them all, in about four
CPU hours, an hour of which is `rl2-mdp`. `--out` keeps each trained agent's run folder.
"""

import argparse
import runpy
import time
from functools import cache, partial
from pathlib import Path

from memory_new_envs import SUITES as NEW_SUITES

from metarl_agents import RL2, RL3
from metarl_agents.benchmark import SUITES, TrialSuite, compare, evaluate

ROOT = Path(__file__).parents[1]
KINDS = {"rl2": RL2, "rl3": RL3}
MDPS = [f"mdp-{episodes}-v0" for episodes in (10, 25, 50, 75, 100)]
BANDITS = [f"bandit-k{arms}-n{pulls}-v0" for pulls in (10, 100, 500) for arms in (5, 10, 50)]


@cache
def bayes_index(suite):
    return evaluate("bayes-index", suite)


def interval(estimate):
    return f"{estimate.mean:.3f} [{estimate.ci95[0]:.3f}, {estimate.ci95[1]:.3f}]"


def run(kind, suite, seed, out, **settings):
    """Train, score and print one agent."""
    start = time.process_time()
    agent = kind(suite.make_training_env(), trial_episodes=suite.episodes, seed=seed, **settings)
    agent.learn()
    seconds = time.process_time() - start
    label = "-".join([kind.algorithm, suite.name, *settings, f"seed{seed}"])
    if out:
        agent.learn(0, out=out / label)
    result = evaluate(agent, suite)
    line = f"{label}: {interval(result)}, {seconds:.1f} CPU s, {agent.env_steps / 1e6:.2f}M steps"
    line += f"; episodes first {result.curve[0]:.2f}, last {result.curve[-1]:.2f}"
    if result.optimal is not None:
        line += f", optimum {result.optimal / suite.episodes:.2f}"
    if suite.name in MDPS + BANDITS:
        best = bayes_index(suite.name)
        line += f"; {result.mean / best.mean - 1:+.2%} on bayes-index's {best.mean:.2f}"
        line += f", by {interval(compare(result, best))}"
    print(line, flush=True)
    return result


def defaults(kind, names, seeds, out):
    for name in names:
        for seed in seeds:
            run(kind, SUITES[name], seed, out)


def against_control(suites, seeds, out):
    """RL² less the same network with its memory cleared after each episode, paired by task."""
    for suite in suites:
        ours = [run(RL2, suite, seed, out) for seed in seeds]
        cleared = [run(RL2, suite, seed, out, clear_memory=True) for seed in seeds]
        print(f"{suite.name}: memory gains {interval(compare(ours, cleared))}", flush=True)


def recurrent_ppo(seeds, out):
    """The whole example, imports apart. It needs the sb3 extra."""
    main = runpy.run_path(str(ROOT / "examples/libraries/sb3_rl2.py"))["main"]
    for seed in seeds:
        start = time.process_time()
        main(seed=seed)
        print(f"RecurrentPPO, seed {seed}: {time.process_time() - start:.1f} CPU s", flush=True)


def dark_room(seeds, out):
    short = TrialSuite("dark-room-10-v0", "metarl/DarkRoom-v0", episodes=10, num_tasks=500)
    for suite in SUITES["dark-room-v0"], short:
        for seed in seeds:
            run(RL3, suite, seed, out)


def rl2_mdp(seeds, out, seconds=1200):
    """As many iterations as fit in `seconds`, going by the time that a few take."""
    suite = SUITES["mdp-10-v0"]
    probe = RL2(suite.make_training_env(), seed=100).learn(1)
    start = time.process_time()
    probe.learn(10)
    count = int(seconds * 10 / (time.process_time() - start))
    for seed in seeds:
        run(RL2, suite, seed, out, iterations=count, decay_iterations=count)


PARTS = {
    "rl2-bandit": partial(defaults, RL2, ["bandit-k5-n10-v0"]),
    "recurrent-ppo": recurrent_ppo,
    "rl3-mdps": partial(defaults, RL3, MDPS),
    "rl3-bandits": partial(defaults, RL3, BANDITS),
    "rl2-longer": partial(defaults, RL2, ["varibad-grid-v0", "bandit-k5-n100-v0"]),
    "new-envs": partial(against_control, NEW_SUITES),
    "dark-room": dark_room,
    "key-to-door": partial(against_control, [SUITES["key-to-door-v0"]]),
    "semi-circle": partial(against_control, [SUITES["semi-circle-v0"]]),
    "rl2-mdp": rl2_mdp,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    for part in given.parts:
        kind, _, suite = part.partition(":")
        chosen = partial(defaults, KINDS[kind], [suite]) if suite else PARTS[part]
        chosen(given.seeds, given.out)


if __name__ == "__main__":
    main()
