import numpy as np
import pytest

from metarl_agents.interface import Spec


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_spec():
    def make(distribution, episodes, num_tasks):
        horizon = distribution.dynamics().horizon
        return Spec(None, None, horizon, episodes, num_tasks, "untuned", distribution)

    return make
