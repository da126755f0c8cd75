"""The parity team, and the suites that it is the yardstick of."""

import pytest

from metarl_agents.benchmark import RiddleSuite, evaluate
from metarl_agents.riddle.baselines import Parity
from metarl_envs import SwitchRules, exact


@pytest.mark.parametrize(
    "arguments", [(2,), (3,), (4, 1, 8), (5, 1, 7), (3, 2, 5, True), (6, 1, 4)], ids=str
)
def test_paritys_formula_is_the_count_of_all_games(arguments):
    team = Parity(rules := SwitchRules(*arguments))
    assert team.value == exact.team_value(team, rules).exact


@pytest.mark.parametrize(
    ("prisoners", "value"), [(4, 0.774754), (5, 0.780151), (6, 0.774786), (8, 0.752061)]
)
def test_parity_is_scored_exactly_and_nearly_meets_the_oracle(prisoners, value):
    team = Parity(rules := SwitchRules(prisoners))
    result = evaluate(team, f"switch-{prisoners}-v0")
    assert float(result.exact) == pytest.approx(value, abs=1e-6)
    assert 0.98 < result.score < 0.995
    assert exact.team_value(team, rules, 20_000).mean == pytest.approx(value, abs=0.012)


def test_the_formula_is_not_used_where_it_does_not_hold():
    costly, days = SwitchRules(3, cost=0.1), SwitchRules(3, max_cycles=4)
    assert evaluate(Parity(costly), RiddleSuite("costly", costly)).mean < Parity(costly).value - 0.1
    assert evaluate(Parity(days), "switch-3-v0").exact == Parity(days).value
    with pytest.raises(ValueError, match="message_bits of 1 or more"):
        Parity(SwitchRules(message_bits=0))
