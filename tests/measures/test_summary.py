"""Each measure, on scripted teams whose values are known."""

import math

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import measures
from metarl_agents.baselines import BASELINES
from metarl_agents.measures import Memoryless, Mixed, measure
from metarl_agents.riddle.baselines import LastDay
from metarl_agents.rl.envs import EnvSource
from metarl_envs import attributes_v0, lewis_v0, switch_riddle_v0
from metarl_envs.wrappers import AddChannel

SENDER, RECEIVER = "sender_0", "receiver_0"


def lewis(say=lambda thing: thing, name=lambda message: message):
    return Memoryless(lambda agent, seen: (name if agent else say)(seen[:, :8].argmax(axis=1)))


class Bits:
    """Lewis in three one-bit messages, of which the receiver shows nothing until it guesses."""

    def start(self, agent):
        return np.zeros(1, int)

    def respond(self, agent, heard, seen):
        step = seen[:, -4:].argmax(axis=1)
        if not agent:
            return seen[:, :8].argmax(axis=1) >> step & 1, heard
        heard = heard + (seen[:, 1].astype(int) << step) // 2
        return heard * (step == 3), heard


class Sign(ParallelEnv):
    """The first agent sees real numbers; the second, who joins late, must give the first's sign."""

    metadata, possible_agents = {"name": "sign"}, ["a", "b"]
    seen, answers = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.answers

    def reset(self, seed=None, options=None):
        self.agents, self.numbers = ["a"], np.random.default_rng(seed).normal(size=3)
        return {"a": self.numbers.astype(np.float32)}, {"a": {}}

    def step(self, actions):
        over = "b" in actions
        paid = float(over and actions["b"] == (self.numbers[0] > 0))
        self.agents = [] if over else ["a", "b"]
        seen = {"a": self.numbers.astype(np.float32), "b": np.zeros(3, np.float32)}
        outcome = (dict.fromkeys("ab", value) for value in (paid, over, False))
        return seen, *outcome, {"a": {}, "b": {}}


def sign_team(agent, seen):
    return seen[:, 4].astype(int) if agent else 2 * (seen[:, 0] > 0)


QUARTER = 2 - 0.75 * math.log2(3)  # the entropy of a 1 in 4 chance


@pytest.mark.parametrize(
    ("team", "expected"),
    [
        # return, scrambled, entropy, information, influence
        (lewis(), (1, 1 / 8, 3, 3, 3)),
        (lewis(say=lambda thing: thing % 2), (1 / 4, 1 / 8, 1, 1, 1)),
        (lewis(say=lambda thing: 0 * thing + 5), (1 / 8, 1 / 8, 0, 0, 0)),
        (lewis(name=lambda message: 0 * message), (1 / 8, 1 / 8, 3, 3, 0)),
        (lewis(name=lambda message: 1 * (message > 1)), (1 / 8, 1 / 8, 3, 3, QUARTER)),
    ],
    ids=["perfect", "parity", "constant", "deaf", "half deaf"],
)
def test_lewis_teams(team, expected):
    found = measure(team, lewis_v0.parallel_env(), games=4000)
    sender = found.speakers[SENDER]
    assert found.team_return == (expected[0], (expected[0], expected[0]))
    figures = found.scrambled_return.mean, sender.entropy, sender.information
    assert (*figures, sender.influence[RECEIVER]) == pytest.approx(expected[1:], abs=0.025)
    assert sender.lexicons["object"].bits == pytest.approx(expected[3], abs=0.02)
    assert found.gain.mean == pytest.approx(expected[0] - expected[1], abs=0.025)


def test_random_messages_have_entropy_and_influence_but_no_information():
    rng = np.random.default_rng(0)
    babbler = lewis(say=lambda thing: rng.integers(8, size=len(thing)))
    played = measures.transcribe(babbler, lewis_v0.parallel_env())
    assert measures.entropy(played, SENDER) == pytest.approx(3, abs=0.02)
    assert measures.information(played, SENDER) < 0.025
    assert measures.influence(played, SENDER, RECEIVER) == pytest.approx(3, abs=0.02)


def test_a_message_that_acts_later_has_its_influence():
    env = lewis_v0.parallel_env(num_messages=2, length=3)
    found, played = measure(Bits(), env), measures.transcribe(Bits(), env)
    sender = found.speakers[SENDER]
    assert (sender.entropy, sender.influence[RECEIVER]) == pytest.approx((1, 1), abs=0.01)
    assert measures.influence(played, SENDER, RECEIVER, steps=1) == pytest.approx(1 / 3, abs=0.01)
    assert "carry 3.00 of 3.00 bits of the object" in found.text()
    assert "object 6: 0 1 1  (100%)" in found.text()


def test_a_message_that_tells_only_the_day_is_worth_nothing():
    class Clock(LastDay):
        """Sets the switch on even days, and tells on the last only if it finds what it expects."""

        def respond(self, prisoner, memory, seen):
            return 2 * (memory % 2) + ((memory == 5) & (seen[:, 1] == 1)), memory + 1

    env = switch_riddle_v0.parallel_env()
    found = measure(Clock(env.rules), env, games=300)
    assert found.team_return.mean == 351 / 729
    assert found.gain == (0, (0, 0))
    assert {(each.entropy, each.mean_influence) for each in found.speakers.values()} == {(0, 0)}


def test_a_users_game_with_real_observations_and_a_late_agent():
    env = AddChannel(Sign(), {"a": 2})
    found = measure(Memoryless(sign_team), env, 400, meanings=lambda _, seen: {"x": seen[:, 0] > 0})
    speaker = found.speakers["a"]
    assert (found.team_return.mean, found.optimal_value) == (1, None)
    assert found.scrambled_return.mean == pytest.approx(0.5, abs=0.08)
    assert speaker.information_is_bound
    assert 0.85 < speaker.information <= speaker.entropy
    assert (speaker.influence["b"], speaker.lexicons["x"].bits) == pytest.approx((1, 1), abs=0.02)
    assert speaker.profile[1] == pytest.approx([math.sqrt(2 / math.pi), 0, 0], abs=0.13)
    assert len(found.figure().axes) == 4  # returns, bits, the lexicon and its colour bar


def test_real_observations_are_not_credited_with_messages_that_ignore_them():
    rng = np.random.default_rng(0)
    babbler = Memoryless(lambda agent, seen: (2 - agent) * rng.integers(2, size=len(seen)))
    played = measures.transcribe(babbler, AddChannel(Sign(), {"a": 2}), 400)
    assert measures.information(played, "a") < 0.03


def test_an_agent_is_not_asked_before_it_joins():
    class Counting:
        def start(self, agent):
            return np.zeros(1, int)

        def respond(self, agent, asked, seen):
            assert not (agent and asked.any())
            return sign_team(agent, seen), asked + 1

    assert set(measures.returns(Counting(), AddChannel(Sign(), {"a": 2}), 20)) == {1}


def test_messages_are_scrambled_even_when_games_are_played_one_at_a_time():
    source = EnvSource(lambda: AddChannel(Sign(), {"a": 2}), lanes=1)
    scrambled = measures.scrambled_returns(Memoryless(sign_team), source, 200)
    assert scrambled.mean() == pytest.approx(0.5, abs=0.12)


def test_a_channel_is_declared_by_its_alphabet_and_listeners():
    env, team = BaseParallelWrapper(AddChannel(Sign(), {"a": 2})), Memoryless(sign_team)
    env.channel = None
    with pytest.raises(ValueError, match="declare them with num_messages"):
        measures.scrambled_returns(team, env)
    found = measure(team, env, 100, num_messages={"a": 2}, hears={"b": {"a": 3}})
    assert found.speakers["a"].influence["b"] == pytest.approx(1, abs=0.05)


def test_teams_understand_each_other_as_far_as_their_codes_agree():
    shifted = lewis(lambda thing: (thing + 1) % 8, lambda message: (message - 1) % 8)
    partly = lewis(name=lambda message: message % 4)
    table = measures.cross_play([lewis(), shifted, partly], lewis_v0.parallel_env())
    assert table.tolist() == [[1, 0, 0.5], [0, 1, 0], [1, 0, 0.5]]
    liar = Memoryless(lambda agent, seen: 1 + (agent == 0) - sign_team(agent, seen))
    table = measures.cross_play([Memoryless(sign_team), liar], AddChannel(Sign(), {"a": 2}), 20)
    assert table.tolist() == [[1, 0], [0, 1]]


def test_bad_input_is_named():
    env = lewis_v0.parallel_env()
    with pytest.raises(TypeError, match="for a function, use Memoryless"):
        measures.returns(sign_team, env)
    with pytest.raises(ValueError, match=r"sender_0: .* from 0 to 7, got 8"):
        measures.returns(lewis(say=lambda thing: thing + 1), env)
    with pytest.raises(ValueError, match="unknown speaker 'receiver_0'"):
        measures.entropy(measures.transcribe(lewis(), env, 10), RECEIVER)
    with pytest.raises(ValueError, match="one label for each"):
        measure(lewis(), env, 10, meanings=lambda agent, seen: {"all": seen})


def test_a_mixed_team_with_a_random_member_is_sampled_and_not_taken_for_exact():
    env, rng = lewis_v0.parallel_env(), np.random.default_rng(0)
    members = [BASELINES[name].team_for(env, rng) for name in ("optimal", "random")]
    found = measure(Mixed(members), env, games=2000).team_return
    assert found.half_width > 0
    assert found.mean == pytest.approx(1 / 8, abs=0.03)


def test_repeating_a_symbol_adds_nothing_to_an_utterance():
    env = lewis_v0.parallel_env(num_messages=4, length=3)
    repeater = Memoryless(lambda agent, seen: seen[:, :8].argmax(axis=1) % 4)
    found = measure(repeater, env)
    sender = found.speakers[SENDER]
    assert (sender.entropy, sender.utterance_entropy) == pytest.approx((2, 2), abs=0.01)
    assert (sender.num_utterances, sender.composition) == (4, None)
    assert "sender_0              4     2.00" in found.text().split("Whole utterances")[1]
    sender = measure(Bits(), lewis_v0.parallel_env(num_messages=2, length=3)).speakers[SENDER]
    assert (sender.num_utterances, sender.utterance_entropy) == pytest.approx((8, 3), abs=0.01)


def test_a_users_labels_are_the_attributes_of_an_object():
    def bits(agent, seen):
        return {f"bit {n}": seen[:, :8].argmax(axis=1) >> n & 1 for n in range(3)}

    found = measure(Bits(), lewis_v0.parallel_env(num_messages=2, length=3), meanings=bits)
    composition = found.speakers[SENDER].composition
    assert (composition.num_objects, composition.posdis, composition.bosdis) == pytest.approx(
        (8, 1, 0)
    )
    assert composition.bits == pytest.approx(np.eye(3))
    assert "topsim  posdis  bosdis" in found.text()
    assert "posdis 1.00" in found.figure().axes[2].get_title()


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_a_code_learned_by_rote_fails_on_held_out_combinations(split, wrap):
    rules = attributes_v0.parallel_env().rules
    perfect, known = BASELINES["optimal"].strategy(rules), set(map(tuple, rules.objects.tolist()))

    class Rote:
        """Has no word for an object that it has not met."""

        start = perfect.start

        def respond(self, agent, memory, seen):
            actions, memory = perfect.respond(agent, memory, seen)
            objects = zip(*rules.meanings(0, seen).values(), strict=True) if not agent else ()
            return actions * ([each in known for each in objects] or 1), memory

    env = attributes_v0.parallel_env(split=split)
    found = measure(Rote(), wrap(env), games=600, meanings=rules.meanings)
    zeros = (attributes_v0.parallel_env(split="test").rules.objects == 0).mean()
    assert (found.training_return.mean, env.rules.split) == (pytest.approx(1), split)
    assert found.held_out_return.mean == pytest.approx(zeros, abs=0.04)
    assert found.team_return == (
        found.held_out_return if split == "test" else found.training_return
    )
    composition = found.speakers[SENDER].composition
    assert (composition.num_objects, found.speakers[SENDER].num_utterances) == (64, len(known))
    assert 0.4 < composition.posdis < 0.8
    assert "On held-out data" in found.text()
