"""Each algorithm learns to use its channel, and fails with it cut. Long runs are in benchmarks/."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import DIAL, RIAL
from metarl_envs import colour_digit_v0, lewis_v0, switch_riddle_v0

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = {"batch_size": 64, "width": 32, "score_every": 20, "score_games": 256}


@pytest.mark.parametrize(("messages", "length"), [(4, 1), (2, 2)])
def test_the_defaults_name_every_object_and_stop(learner, messages, length):
    env = lewis_v0.parallel_env(num_objects=4, num_messages=messages, length=length)
    agent = learner(env, **SHORT).learn()
    assert agent.summary()["greedy_return"] == 1
    assert agent.summary()["scrambled_return"] == pytest.approx(1 / 4, abs=0.08)
    assert agent.iteration <= 250


def test_with_the_channel_cut_nothing_leaks(learner):
    """Not in training either, where DIAL's listeners are handed what the speaker sent."""
    env = lewis_v0.parallel_env(num_objects=2, num_messages=2, noise=1.0)
    agent = learner(env, iterations=100, **SHORT).learn()
    assert agent.summary()["greedy_return"] == pytest.approx(1 / 2)
    assert np.mean([row["training_return"] for row in agent.metrics][-30:]) < 0.55


def test_a_noisy_channel_is_used_as_well_as_it_can_be(learner):
    env = lewis_v0.parallel_env(num_objects=3, num_messages=3, noise=0.2)
    assert learner(env, iterations=100, **SHORT).learn().summary()["score"] == pytest.approx(1)


def test_dial_finds_what_matters_in_a_picture():
    """By its listener's gradient alone: colour is easier to see than parity, but worth half."""
    agent = DIAL(colour_digit_v0.parallel_env(), iterations=250, signalling=1e-9)
    summary = agent.learn().summary()
    assert summary["score"] > 0.8
    assert summary["scrambled_return"] / summary["oracle_return"] < 0.1


def test_rial_keeps_silent_where_speech_costs_more_than_it_earns():
    env = lewis_v0.parallel_env(num_objects=2, num_messages=2, cost=2.0)
    assert RIAL(env, iterations=100, **SHORT).learn().summary()["greedy_return"] == 1 / 2


def test_a_foreign_env_needs_only_its_channel_declared(learner, relay):
    channel = {"num_messages": {"scout": 3}, "hears": {"runner": {"scout": 0}}}
    summary = learner(relay, **channel, **SHORT | {"batch_size": 32}).learn().summary()
    assert summary["greedy_return"] == 1 / 2  # only one of the two is still there to be paid
    assert summary["scrambled_return"] < 0.45 / 2


def test_a_muted_team_guesses_and_sends_only_message_0(learner):
    env = lewis_v0.parallel_env(num_objects=4, num_messages=4)
    agent = learner(env, mute=True, iterations=40, **SHORT).learn()
    assert agent.summary()["greedy_return"] == 1 / 4
    assert np.mean([row["training_return"] for row in agent.metrics]) < 0.28
    for seed in range(8):
        assert agent.team().act(env.reset(seed=seed)[0])["sender_0"] == 0


@pytest.mark.parametrize("unit", ["dru", "straight-through"])
def test_each_of_dials_units_learns_a_code(unit):
    env = lewis_v0.parallel_env(num_objects=4, num_messages=4)
    assert DIAL(env, unit=unit, iterations=200, **SHORT).learn().summary()["greedy_return"] >= 3 / 4


class Blurred(BaseParallelWrapper):
    def step(self, actions):
        seen, *rest = self.env.step(actions)
        noise = np.random.default_rng(list(actions.values())).normal(0, 0.05, 3)
        return {agent: np.float32(each + noise) for agent, each in seen.items()}, *rest


def test_the_riddle_behind_a_noisy_wrapper_trains_through_its_channel(learner):
    agent = learner(Blurred(switch_riddle_v0.parallel_env()), batch_size=16, signalling=0.0)
    messages = agent.network.members[0].output.weight[2:]
    before = messages.clone()
    agent.learn(2)
    assert agent.config.turn == 0
    assert (messages != before).any()


def test_the_quickstart_wins_its_game(capsys):
    runpy.run_path(str(EXAMPLES / "rial_quick_start.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "'score': 1.0" in printed
    assert "rewards: {'sender_0': 1.0" in printed


def test_the_example_of_another_message_unit_learns(capsys):
    runpy.run_path(str(EXAMPLES / "dial_message_unit.py"), run_name="__main__")
    assert "'greedy_return': 1.0" in capsys.readouterr().out


def test_the_speaker_listener_example_runs(capsys):
    pytest.importorskip("mpe2")
    main = runpy.run_path(str(EXAMPLES / "dial_speaker_listener.py"))["main"]
    main(iterations=1, score_games=8)
    assert "scrambled_return" in capsys.readouterr().out
