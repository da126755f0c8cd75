"""Resetting one lane must not touch another's episode, or what a wrapper knows of it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector

from metarl_envs.wrappers import VectorResampleTask, VectorTrials

COUNTS_SAME_STEP = not gym.__version__.startswith("1.1.")
"""Whether Gymnasium's own vector wrappers count rightly when a lane is reset within its step."""


def batched(envs):
    pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
    from metarl_envs.sb3 import BatchedVecEnv

    return BatchedVecEnv(envs)


@pytest.fixture(params=[batched, lambda envs: VectorTrials(envs, 1000)], ids=["sb3", "trials"])
def outer(request):
    return request.param


def play(envs, steps):
    envs.reset()
    return [envs.step(np.ones(envs.num_envs, int)) for _ in range(steps)]


class Timers(VectorEnv):
    """Lanes that show nothing, and end after their own lengths. `read` finds the mask, or not."""

    def __init__(self, lengths, read):
        self.lengths, self.read, self.num_envs = np.array(lengths), read, len(lengths)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = gym.spaces.Box(0, 1, (1,))
        self.single_action_space = gym.spaces.Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.elapsed = np.zeros(self.num_envs, int)

    def reset(self, *, seed=None, options=None):
        self.elapsed[self.read(options) if options else slice(None)] = 0
        return np.ones((self.num_envs, 1), np.float32), {}

    def step(self, actions):
        self.elapsed += 1
        ended = self.elapsed == self.lengths
        return np.ones((self.num_envs, 1), np.float32), 1.0 * ended, ended, ended & False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make_vec("CartPole-v1", 16),
        lambda: vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 16)),
    ],
)
def test_an_env_that_ignores_the_mask_is_refused_with_the_form_that_works(outer, make):
    envs = make()
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=r"restarts running lanes.*vectorization_mode='sync'"):
        play(outer(envs), 40)


@pytest.mark.parametrize(
    ("lengths", "read"),
    [
        ([3, 3], lambda options: slice(None)),
        ([2, 3], lambda options: options["reset_mask"]),
    ],
)
def test_another_authors_env_serves_if_it_reads_the_mask_or_needs_none(outer, lengths, read):
    rewards = sum(step[1] for step in play(outer(Timers(lengths, read)), 12))
    assert rewards.tolist() == [12 // length for length in lengths]


def lanes(countdown, mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([lambda n=n: countdown(n) for n in (2, 3, 7)], autoreset_mode=mode)


def test_episode_statistics_inside_are_those_of_whole_episodes(outer, countdown, mode):
    if mode is AutoresetMode.SAME_STEP and not COUNTS_SAME_STEP:
        pytest.skip("this Gymnasium's recorder miscounts by itself")
    recorder = vector.RecordEpisodeStatistics(lanes(countdown, mode))
    play(outer(recorder), 21)
    assert sorted(recorder.return_queue) == [2] * 10 + [3] * 7 + [7] * 3
    assert list(recorder.length_queue) == list(recorder.return_queue)


@pytest.mark.skipif(not COUNTS_SAME_STEP, reason="this Gymnasium's normaliser counts otherwise")
def test_a_reward_normaliser_inside_keeps_the_running_lanes_returns(outer, countdown):
    normaliser = vector.NormalizeReward(lanes(countdown), gamma=1.0)
    play(outer(normaliser), 5)
    assert normaliser.accumulated_reward.tolist() == [1, 2, 5]


def test_statistics_inside_outlast_the_reset_of_a_lane_that_gets_a_new_task(countdown, countdowns):
    envs = countdowns([countdown] * 3, autoreset_mode=AutoresetMode.SAME_STEP)
    recorder = vector.RecordEpisodeStatistics(envs)
    resampled = VectorResampleTask(recorder)
    resampled.reset(seed=0)
    lengths = []
    for _ in range(30):
        *_, info = resampled.step(np.ones(3, int))
        lengths += [seen[0] for seen in info.get("final_obs", []) if seen is not None]
    assert list(recorder.length_queue) == lengths


def test_other_wrappers_with_a_reset_are_refused_unless_lanes_end_together(outer, countdown):
    class Summed(VectorWrapper):
        def reset(self, **keywords):
            self.total, info = self.env.reset(**keywords)
            return self.total, info

        def step(self, actions):
            seen, *rest = self.env.step(actions)
            self.total = self.total + seen
            return self.total, *rest

    for wrapper in (vector.NormalizeObservation, Summed):
        with pytest.raises(ValueError, match=f"{wrapper.__name__}.*outside"):
            play(outer(wrapper(lanes(countdown))), 3)
        assert len(play(outer(wrapper(gym.make_vec("metarl/TabularMDP-v0", 3))), 25)) == 25
