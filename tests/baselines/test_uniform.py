import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from metarl_agents.baselines import baseline
from metarl_agents.benchmark import SUITES, built_in_agents, evaluate
from metarl_agents.interface import Spec

LANES = 3000


def act(space, seed=0, **masks):
    agent = baseline("random")(Spec(None, space, 1, 1, LANES), np.random.default_rng(seed))
    return agent.act(None, **masks)


def shares(actions, values):
    return [np.mean(actions == value) for value in values]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 5]], np.int32, start=[[1, 1], [0, -2]]),
        spaces.Box(np.float32([0, 5]), np.float32([1, 9])),
        spaces.Box(-np.inf, np.inf, (2,)),
        spaces.Box(0, 3, (2,), np.uint8),
        spaces.MultiBinary(4),
        spaces.Dict(move=spaces.Discrete(2), force=spaces.Box(0, 1)),
    ],
)
def test_random_draws_from_any_space_by_its_seed(space):
    batch = batch_space(space, LANES)
    first, again, other = (act(space, seed) for seed in (0, 0, 1))
    assert batch.contains(first)
    assert np.array_equal(spaces.flatten(batch, first), spaces.flatten(batch, again))
    assert not np.array_equal(spaces.flatten(batch, first), spaces.flatten(batch, other))


def test_random_covers_a_box_evenly():
    actions = act(spaces.Box(np.float32([0, 5]), np.float32([1, 9])))
    np.testing.assert_allclose(
        np.quantile(actions, [0.25, 0.75], 0), [[0.25, 6], [0.75, 8]], atol=0.1
    )


def test_random_is_uniform_over_what_each_mask_allows():
    masks = np.tile([[1, 0, 1, 1, 0], [0, 1, 0, 0, 1]], (LANES // 2, 1)).astype(bool)
    actions = act(spaces.Discrete(5, start=10), masks=masks) - 10
    assert masks[np.arange(LANES), actions].all()
    assert shares(actions[::2], (0, 2, 3)) == pytest.approx([1 / 3] * 3, abs=0.04)
    parts = act(spaces.MultiDiscrete([2, 3]), masks=masks)
    assert (parts[1::2] == [1, 2]).all() and not parts[::2, 0].any()
    assert shares(parts[::2, 1], (0, 1)) == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.parametrize(("low", "expected"), [(-1.0, 0.0), (0.5, 0.5)])
def test_still_plays_the_allowed_action_nearest_to_zero(low, expected):
    space = spaces.Box(low, 1.0, (2,))
    still = baseline("still")(Spec(space, space, 1, 1, num_tasks=3), np.random.default_rng(0))
    np.testing.assert_array_equal(still.act(None), np.full((3, 2), expected, np.float32))


def test_still_joins_the_tables_of_continuous_actions_and_stays_at_the_start():
    assert "still" in built_in_agents("navigation-adapt-v0")
    assert "still" not in built_in_agents("mdp-10-v0")
    goals = SUITES["navigation-adapt-v0"].tasks()[:3].arrays["goal"]
    result = evaluate("still", "navigation-adapt-v0", num_tasks=3)
    assert result.totals == pytest.approx(-100 * np.linalg.norm(goals, axis=1), rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_float_is_no_bound(dtype):
    most = np.finfo(dtype).max
    actions = act(spaces.Box(np.array([-most, 2], dtype), np.array([most, 3], dtype), dtype=dtype))
    assert actions.std(axis=0) == pytest.approx([1, 12**-0.5], rel=0.1)
