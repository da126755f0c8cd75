"""DIAL on an env from another project: mpe2's speaker-listener (`pip install mpe2`).

The speaker sees which landmark is the goal, and only the listener can move.
"""

import tyro
from mpe2 import simple_speaker_listener_v4

from metarl_agents import DIAL


def main(iterations: int = 1_000, score_games: int = 256) -> None:
    dial = DIAL(
        simple_speaker_listener_v4.parallel_env(),
        num_messages={"speaker_0": 3},
        hears={"listener_0": {"speaker_0": 8}},  # one-hot, from column 8 of its next observation
        iterations=iterations,
        score_games=score_games,
    )
    print(dial.learn(progress=True).summary())


if __name__ == "__main__":
    tyro.cli(main)
