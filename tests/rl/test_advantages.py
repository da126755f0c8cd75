from dataclasses import replace

import numpy as np
import pytest

from metarl_agents.rl.advantages import discounted_sums, estimate_advantages, gae
from metarl_agents.rl.rollouts import Episodes


def ragged(size, one_hot=False, shape=(2, 30, 6)):
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(*shape, size))
    if one_hot:
        observations = np.eye(size)[rng.integers(size, size=shape)]
    alive = np.arange(shape[1])[:, None] <= rng.integers(shape[1], size=(shape[0], 1, shape[2]))
    rewards = rng.normal(size=shape) * alive
    return Episodes(observations.astype(np.float32), np.zeros(shape, int), rewards, alive, ~alive)


def plain_advantages(episodes, task, discount, gae_lambda):
    """One task's, from the definitions, an episode at a time."""
    lengths = episodes.alive[task].sum(0)
    places = [(t, e) for e, length in enumerate(lengths) for t in range(length)]
    rewards, features, returns = episodes.rewards[task], [], []
    for t, e in places:
        o = episodes.observations[task, t, e].astype(float)
        features.append([*o, *o**2, t / 100, (t / 100) ** 2, (t / 100) ** 3, 1])
        returns.append(sum(discount**k * rewards[t + k, e] for k in range(lengths[e] - t)))
    features, mean = np.array(features), np.mean(returns)
    gram = features.T @ features + 1e-5 * np.eye(features.shape[1])
    fitted = mean + features @ np.linalg.solve(gram, features.T @ (returns - mean))
    value = dict(zip(places, fitted, strict=True))
    error = {
        (t, e): rewards[t, e] + discount * value.get((t + 1, e), 0) - value[t, e] for t, e in places
    }
    raw = np.array(
        [
            sum((discount * gae_lambda) ** k * error[t + k, e] for k in range(lengths[e] - t))
            for t, e in places
        ]
    )
    advantages = np.zeros_like(rewards)
    advantages[tuple(np.transpose(places))] = (raw - raw.mean()) / raw.std()
    return advantages


def test_discounted_sums_of_worked_numbers():
    assert discounted_sums(np.array([[1.0, 2.0, 4.0]]), 0.5).tolist() == [[3.0, 4.0, 4.0]]


@pytest.mark.parametrize("gae_lambda", [0.0, 0.6, 1.0])
@pytest.mark.parametrize(("size", "one_hot"), [(3, False), (4, True), (200, True)])
def test_advantages_equal_a_plain_loop_over_ragged_episodes(size, one_hot, gae_lambda):
    episodes = ragged(size, one_hot)
    expected = [plain_advantages(episodes, task, 0.9, gae_lambda) for task in range(2)]
    found = estimate_advantages(episodes, 0.9, gae_lambda, robust=False)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_nothing_is_carried_across_the_end_of_an_episode():
    rewards, values = np.array([[1.0, 2.0, 4.0]]), np.array([[1.0, 1.0, 2.0]])
    ends = np.array([[False, True, True]])
    assert discounted_sums(rewards, 0.5, ends).tolist() == [[2.0, 2.0, 4.0]]
    assert gae(rewards, values, 0.5, 0.5, ends).tolist() == [[0.5 + 0.25 * 1, 1.0, 2.0]]


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-12, 0), (1, 1e6), (1e-3, -1e4)])
def test_the_scale_and_the_zero_of_rewards_do_not_matter(scale, offset):
    episodes = ragged(3)
    episodes = replace(episodes, alive=np.ones_like(episodes.alive))
    moved = replace(episodes, rewards=scale * episodes.rewards + offset)
    np.testing.assert_allclose(
        *(estimate_advantages(e, 0.9, 0.8) for e in (episodes, moved)), atol=1e-6
    )


def test_a_constant_reward_still_counts_where_it_pays_for_staying_alive():
    episodes = ragged(3)
    first = estimate_advantages(replace(episodes, rewards=1.0 * episodes.alive), 0.99, 1.0)[0, 0]
    assert np.corrcoef(first, episodes.alive[0].sum(0))[0, 1] > 0.8


def test_the_last_reward_explains_rewards_that_drift():
    episodes = ragged(1, shape=(1, 30, 40))
    steps, alive = episodes.rewards, np.ones_like(episodes.alive)
    episodes = replace(episodes, rewards=steps.cumsum(1), alive=alive)
    plain, helped = (
        np.corrcoef(estimate_advantages(episodes, 0, 1, last_reward=flag).ravel(), steps.ravel())[
            0, 1
        ]
        for flag in (False, True)
    )
    assert plain < 0.5 < 0.97 < helped


def test_a_baseline_with_more_features_than_steps_does_not_absorb_the_rewards():
    episodes = ragged(200, shape=(1, 1, 30))
    rewards = episodes.rewards
    expected = (rewards - rewards.mean()) / rewards.std()
    np.testing.assert_allclose(estimate_advantages(episodes, 0.9, 1.0), expected, atol=1e-6)


def test_what_the_padding_holds_has_no_effect():
    episodes = ragged(3)
    expected = estimate_advantages(episodes, 0.9, 0.8)
    episodes.observations[~episodes.alive] = 1e6
    np.testing.assert_array_equal(estimate_advantages(episodes, 0.9, 0.8), expected)


@pytest.mark.parametrize("observation", [0.0, 1.0, 1e7])
@pytest.mark.parametrize("steps", [1, 10])
def test_constant_observations_and_equal_rewards_give_no_nan(observation, steps):
    shape = (1, steps, 20)
    observations = np.full((*shape, 2), observation, np.float32)
    alive = np.ones(shape, bool)
    episodes = Episodes(observations, np.zeros(shape, int), np.full(shape, 0.1), alive, ~alive)
    advantages = estimate_advantages(episodes, 0.95, 1.0)
    assert np.isfinite(advantages).all()
    assert not advantages.any()
