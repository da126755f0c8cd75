import numpy as np
import pytest

from metarl_agents.maml import batches
from metarl_agents.maml.batches import distinct_rows, make_batch
from metarl_agents.rl.rollouts import Episodes


def test_a_step_of_a_long_episode_weighs_as_much_as_one_of_a_short_episode(make_agent):
    alive = np.array([[[True, True], [True, False], [True, False]]])
    actions = np.broadcast_to([0, 1], alive.shape)
    episodes = Episodes(np.ones((1, 3, 2, 1), np.float32), actions, 1.0 * alive, alive, ~alive)
    agent, ones = make_agent("BernoulliBandit"), np.ones(alive.shape)
    played = agent.meta.network, agent.initial_policies(1), episodes
    plain, averaged = (
        make_batch(*played, ones, ones, 0.0, average).inner_weights.ravel()
        for average in (False, True)
    )
    assert plain.tolist() == [1 / 4] * 4
    assert averaged.tolist() == pytest.approx([0.2, 0.4, 0.2, 0.2])  # 1 / (1 + 3), 1 / (1 + 1)


def test_distinct_rows_equal_numpy_s():
    rows = np.random.default_rng(0).integers(3, size=(500, 4)).astype(np.float32)
    examples, which = distinct_rows(rows)
    assert len(examples) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(rows[examples][which], rows)


def test_rows_that_share_a_hash_are_not_merged(monkeypatch):
    monkeypatch.setattr(batches, "_multipliers", lambda size: np.ones(size, np.uint64))
    examples, which = distinct_rows(np.eye(3, dtype=np.float32))
    np.testing.assert_array_equal(examples[which], range(3))
