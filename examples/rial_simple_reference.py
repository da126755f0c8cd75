"""RIAL on an env from another project: mpe2's simple_reference (`pip install mpe2`).

Each agent knows only where the other should go. An action is one of 10 messages and one of 5 moves.
"""

import tyro
from mpe2 import simple_reference_v3

from metarl_agents import RIAL


def main(iterations: int = 300) -> None:
    env = simple_reference_v3.parallel_env()
    rial = RIAL(env, num_messages=10, iterations=iterations, seed=0)
    print(f"before: {rial.summary()}")
    print(f"after: {rial.learn(progress=True).summary()}")


if __name__ == "__main__":
    tyro.cli(main)
