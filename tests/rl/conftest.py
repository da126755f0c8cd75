import numpy as np
import pytest


class RandomActor:
    """Uniform legal actions."""

    def __init__(self, spaces, seed=0):
        self.spaces, self.rng, self.batches = spaces, np.random.default_rng(seed), []

    def start(self, tasks, lanes):
        self.batches.append((tasks.stop - tasks.start) * lanes)

    def act(self, observations, masks):
        scores = self.rng.random((*observations.shape[:2], self.spaces.output_size))
        if not self.spaces.choices:
            return 2 * scores - 1
        scores += 0 if masks is None else masks
        parts = np.split(scores, np.cumsum(self.spaces.choices)[:-1], axis=-1)
        actions = np.stack([part.argmax(-1) for part in parts], -1)
        return actions[..., 0] if self.spaces.discrete else actions


@pytest.fixture(scope="session")
def random_actor():
    return RandomActor
