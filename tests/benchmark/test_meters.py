"""An episode's value of a key of `info`."""

import pytest

from metarl_agents.benchmark.meters import Meter


@pytest.mark.parametrize(
    ("reduce", "expected"), [("max", 6), ("min", 1), ("last", 2), ("sum", 9), ("mean", 3)]
)
def test_the_steps_that_have_the_key_become_one_number_at_the_end(reduce, expected):
    meter = Meter("x", reduce)
    assert [meter.read([info], False) for info in ({"x": 1}, {}, {"x": 6})] == [0, 0, 0]
    assert meter.read([{"x": 2}], True) == expected
