"""MiniGrid as its makers ship it."""

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import MAML, RL2
from metarl_agents.benchmark import TrialSuite, evaluate

pytestmark = [pytest.mark.libraries, pytest.mark.filterwarnings("error:.*played as one env")]
wrappers = pytest.importorskip("minigrid.wrappers")


def shipped():
    return gym.make("MiniGrid-Empty-Random-5x5-v0")


def pictures():
    return wrappers.ImgObsWrapper(shipped())


class Layouts(gym.Wrapper):
    """A task is the seed of a layout."""

    layout = 0

    def sample_tasks(self, count):
        return self.np_random.integers(10**6, size=count).tolist()

    def set_task(self, task):
        self.layout = task

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=self.layout)


def layouts():
    return Layouts(pictures())


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    ("learner", "make", "settings"),
    [
        (RL2, pictures, {}),
        (RL2, layouts, {"trial_episodes": 2}),
        (MAML, layouts, {"episodes": 2}),
    ],
)
def test_it_trains_and_is_scored_as_in_a_plain_loop(learner, make, settings, as_function):
    given = make if as_function else make()
    agent = learner(given, tasks=8, **settings).learn(2)
    suite = TrialSuite("grid", given, episodes=2 if settings else 1, num_tasks=6)
    result = evaluate(agent, suite, record=True)
    steps, env, returns = result.trajectories, pictures(), np.zeros(result.returns.shape)
    for row, seed in enumerate(suite.tasks()):
        for episode in range(suite.episodes):
            seen, done = env.reset(seed=seed)[0], False
            for step in np.flatnonzero(steps.episodes[row] == episode):
                assert not done
                np.testing.assert_array_equal(steps.observations[row, step], seen)
                seen, reward, terminated, truncated, _ = env.step(steps.actions[row, step])
                returns[row, episode] += reward
                done = terminated or truncated
            assert done
    assert result.returns.tolist() == returns.tolist()
    assert returns.any()


def test_its_mission_is_named_with_the_wrapper_that_helps():
    with pytest.raises(TypeError, match=r"observation\['mission'\].*ImgObsWrapper"):
        RL2(shipped())
