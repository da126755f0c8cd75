import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from metarl_agents.maml import batches
from metarl_agents.maml.advantages import discounted_sums, estimate_advantages
from metarl_agents.maml.batches import distinct_rows, make_batch
from metarl_agents.maml.rollouts import Episodes
from metarl_agents.maml.spaces import Spaces


def ragged(size, one_hot=False, shape=(2, 30, 6)):
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(*shape, size))
    if one_hot:
        observations = np.eye(size)[rng.integers(size, size=shape)]
    alive = np.arange(shape[1])[:, None] <= rng.integers(shape[1], size=(shape[0], 1, shape[2]))
    rewards = rng.normal(size=shape) * alive
    return Episodes(observations.astype(np.float32), np.zeros(shape, int), rewards, alive)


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
    np.testing.assert_allclose(estimate_advantages(episodes, 0.9, gae_lambda), expected, atol=1e-3)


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
    episodes = Episodes(observations, np.zeros(shape, int), np.ones(shape), np.ones(shape, bool))
    advantages = estimate_advantages(episodes, 0.95, 1.0)
    assert np.isfinite(advantages).all()
    assert steps > 1 or not advantages.any()


def test_a_step_of_a_long_episode_weighs_as_much_as_one_of_a_short_episode():
    alive = np.array([[[True, True], [True, False], [True, False]]])
    actions = np.broadcast_to([0, 1], alive.shape)
    episodes = Episodes(np.ones((1, 3, 2, 1), np.float32), actions, 1.0 * alive, alive)
    spaces = Spaces(Box(0, 1, (1,)), Discrete(2), False)
    plain, averaged = (
        make_batch(episodes, np.ones(alive.shape), spaces, average, torch.zeros(())).weights.ravel()
        for average in (False, True)
    )
    assert plain.tolist() == [3 / 4, 1 / 4]
    assert averaged.tolist() == pytest.approx([0.6, 0.4])  # 3 / (1 + 3) against 1 / (1 + 1)


def test_distinct_rows_equal_numpy_s():
    rows = np.random.default_rng(0).integers(3, size=(500, 4)).astype(np.float32)
    distinct, which = distinct_rows(rows)
    assert len(distinct) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(distinct[which], rows)


def test_rows_that_share_a_hash_are_not_merged(monkeypatch):
    monkeypatch.setattr(batches, "_multipliers", lambda size: np.ones(size, np.uint64))
    distinct, which = distinct_rows(np.eye(3, dtype=np.float32))
    np.testing.assert_array_equal(distinct[which], np.eye(3))
