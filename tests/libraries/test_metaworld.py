"""Meta-World pins an older MuJoCo, so this runs in a venv without the mujoco extra."""

import pytest

pytestmark = pytest.mark.libraries


def test_ml1_is_trained_on_and_scored_by_its_protocol(example):
    maml, result = example("metaworld_ml1")(iterations=1, num_tasks=2)
    assert maml.env_steps == 2 * 4 * 10 * 500
    assert "success" in result.measure
    thirds = 3 * result.totals  # three episodes, each a success or not
    assert len(thirds) == 2 and set(thirds.round(5)) <= {0, 1, 2, 3}
