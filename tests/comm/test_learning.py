"""Each variant learns. The long runs are in benchmarks/comm_riddle.py."""

import runpy
from fractions import Fraction
from pathlib import Path

import pytest

from metarl_agents import DIAL, RIAL, load
from metarl_envs import SwitchRules, exact, switch_riddle_v0

EXAMPLES = Path(__file__).parents[2] / "examples"
BOTH = pytest.mark.parametrize("algorithm", [RIAL, DIAL])


@BOTH
def test_defaults_find_an_optimal_protocol_and_stop(algorithm):
    agent = algorithm(switch_riddle_v0.parallel_env(num_agents=3), seed=0).learn()
    assert exact.team_value(agent.team(), SwitchRules(3)).exact == Fraction(540, 729)
    assert agent.iteration < agent.config.iterations


@BOTH
@pytest.mark.parametrize(
    "settings",
    [
        {"share_parameters": False, "iterations": 300},
        {"previous_action": False},
        {"preset": "reference", "target_every": 5, "iterations": 300},
        {"batch_norm": True},
        {"dropout": 0.2},
        {"message_bits": 0},
        {"message_bits": 2},
        {"toggle": True},
    ],
    ids=str,
)
def test_each_option_learns(algorithm, settings):
    """Untrained teams score at most 0.2, and telling on the last day 0.65."""
    base = {"iterations": 150, "batch_size": 64, "tryouts": 0, "width": 16, "momentum": 0.5}
    settings = base | {"epsilon": 0.2, "learning_rate": 5e-3, "score_every": 10} | settings
    env = switch_riddle_v0.parallel_env(message_bits=settings.pop("message_bits", 1))
    agent = algorithm(env, seed=0, **settings)
    assert agent.summary()["score"] < 0.2
    assert agent.learn().summary()["score"] > 0.55


@BOTH
def test_a_batch_of_one_game_learns(algorithm):
    env = switch_riddle_v0.parallel_env(num_agents=2)
    agent = algorithm(env, seed=1, batch_size=1, batch_norm=True, iterations=500, tryouts=0)
    assert agent.summary()["score"] <= 0
    assert agent.learn().summary()["score"] == 1


@pytest.mark.parametrize("habits", [True, False])
def test_listeners_learn_what_a_habit_means(habits):
    """This seed's first habit is the parity rule. Without a channel, teams score about 0.73."""
    env = switch_riddle_v0.parallel_env(num_agents=4)
    score = RIAL(env, seed=141, habits=habits).learn(250).summary()["score"]
    assert (score > 0.8) == habits


@BOTH
def test_without_a_channel_nothing_leaks(algorithm):
    env = switch_riddle_v0.parallel_env(num_agents=3, message_bits=0)
    agent = algorithm(env, seed=0, iterations=300, tryouts=0).learn()
    assert 0.65 < agent.summary()["score"] < 0.76
    late = [row["training_return"] for row in agent.metrics][-50:]
    assert sum(late) / 50 < 0.76 * 540 / 729


@pytest.mark.parametrize(("mute", "low", "high"), [(False, 1, 1), (True, 0.2, 0.5)])
def test_rial_learns_to_speak_on_a_foreign_env(relay, mute, low, high):
    agent = RIAL(relay, num_messages=3, mute=mute, iterations=300).learn()
    assert low <= agent.summary()["greedy_return"] <= high


@pytest.mark.parametrize(
    ("name", "prisoners", "least"),
    [("rial-switch-3", 3, 1.0), ("rial-switch-4", 4, 0.98), ("dial-switch-4", 4, 0.98)],
)
def test_a_shipped_team_earns_its_recorded_score(name, prisoners, least):
    agent, rules = load(name), SwitchRules(prisoners)
    score = exact.team_value(agent.team(), rules).exact / exact.oracle_value(rules)
    assert score >= least
    recorded = agent.trainer.state_dict()["best_return"] / exact.oracle_value(rules)
    assert score == pytest.approx(recorded, abs=1e-4)  # another CPU may break a near tie otherwise


def test_the_quickstart_wins_its_game(capsys):
    runpy.run_path(str(EXAMPLES / "rial_quick_start.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "'score': 1.0" in printed
    assert "rewards: {'prisoner_0': 1.0" in printed


def test_the_simple_reference_example_runs(capsys):
    pytest.importorskip("mpe2")
    runpy.run_path(str(EXAMPLES / "rial_simple_reference.py"))["main"](iterations=2)
    before, after = (line.partition(": ")[2] for line in capsys.readouterr().out.splitlines())
    assert "greedy_return" in after
    assert before != after
