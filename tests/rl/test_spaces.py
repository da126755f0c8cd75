"""Between an env's spaces and flat arrays."""

import numpy as np
import pytest
from gymnasium import Space, spaces

from metarl_agents.rl.lanes import stacked, unstacked
from metarl_agents.rl.spaces import Spaces


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_each_part_of_an_action_is_scaled_by_its_own_bounds(dtype):
    most = np.finfo(dtype).max
    low, high = [10, 3, -np.inf, -np.inf, -most, 0], [20, np.inf, -4, np.inf, most, most]
    flat = Spaces(spaces.Discrete(1), spaces.Box(dtype(low), dtype(high), dtype=dtype))
    samples = np.array([[-1.0] * 6, [0.5] * 6])
    actions = flat.decode(samples)
    assert actions.tolist() == [[10, 3, -6, -1, -1, 0], [17.5, 4.5, -4.5, 0.5, 0.5, 1.5]]
    assert flat.encode_actions(actions).tolist() == samples.tolist()
    assert flat.decode(np.full(6, 9.0)).tolist() == [20, 13, -4, 9, 9, 10]


@pytest.mark.parametrize("part", [Space(dtype=str), spaces.Sequence(spaces.Discrete(2))])
def test_a_part_that_is_no_numbers_is_named(part):
    seen = spaces.Dict(image=spaces.Discrete(2), told=spaces.Tuple([spaces.Discrete(2), part]))
    with pytest.raises(TypeError, match=r"observation\['told'\]\[1\] .*FilterObservation"):
        Spaces(seen, spaces.Discrete(2))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Dict(z=spaces.Discrete(3, start=2), a=spaces.MultiDiscrete([2, 3])),
        spaces.Tuple([spaces.MultiBinary([2, 2]), spaces.Box(0, 1, ())]),
        spaces.Dict(words=spaces.Text(4), x=spaces.Box(0, 1, (2,))),
    ],
    ids=str,
)
def test_a_batch_is_flattened_as_gymnasium_flattens_each_member(space):
    space.seed(0)
    members = [space.sample() for _ in range(5)]
    batch, rows = stacked(space, members), [spaces.flatten(space, each) for each in members]
    assert np.array_equal(Spaces(space, spaces.Discrete(2)).encode(batch), np.float32(rows))
    np.testing.assert_equal(unstacked(space, batch, 5), members)
