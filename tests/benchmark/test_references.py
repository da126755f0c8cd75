"""What a result says of its tasks and of uniform play on them."""

import numpy as np
import pytest

from metarl_agents.benchmark import AdaptationSuite, TrialSuite, evaluate, render

POOL = np.random.default_rng(0).random(300)
DRAWS = {
    "fresh": lambda env, count: env.np_random.random(count),
    "reseeded": lambda env, count: np.random.default_rng(1337).random(count),
    "pool": lambda env, count: env.np_random.choice(POOL, count, replace=False),
}


@pytest.mark.parametrize("kind", [TrialSuite, AdaptationSuite])
@pytest.mark.parametrize("draw", DRAWS)
def test_tasks_that_training_draws_too_are_said_not_to_be_held_out(arms, kind, draw):
    class Drawn(arms):
        def sample_tasks(self, count):
            return [{"arm": int(3 * x), "place": x} for x in DRAWS[draw](self, count)]

    result = evaluate("random", kind("mine-v0", Drawn, episodes=1, num_tasks=40), num_tasks=2)
    assert result.held_out is (draw == "fresh")
    for format in ("table", "json", "csv"):
        assert ("not held out" in render(result, format)) is (draw != "fresh")


@pytest.mark.parametrize(
    ("suite", "expected"), [("varibad-grid-v0", False), ("dark-room-v0", True), ("mdp-10-v0", True)]
)
def test_our_own_suites_say_so_too(suite, expected):
    assert evaluate("random", suite, num_tasks=1).held_out is expected


def test_uniform_play_has_an_interval_only_where_it_is_sampled(arms):
    result = evaluate("random", TrialSuite("mine-v0", arms, episodes=3, num_tasks=200))
    low, high = result.random_ci95
    assert low < 3 * 2 / 3 < high < low + 1
    assert evaluate("random", "mdp-10-v0", num_tasks=2).random_ci95 is None
