import numpy as np
import pytest
from gymnasium.spaces import Discrete

from metarl_agents.interface import Spec


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_spec():
    def make(distribution, episodes, num_tasks):
        dynamics = distribution.dynamics()
        actions = Discrete(dynamics.num_actions)
        return Spec(None, actions, dynamics.horizon, episodes, num_tasks, "untuned", distribution)

    return make
