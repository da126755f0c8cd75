"""RIAL and DIAL on envs as users write them."""

import pickle
import threading
from inspect import signature

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from torch import nn

from metarl_agents import DIAL, RIAL, load
from metarl_envs import lewis_v0, switch_riddle_v0

INT32 = {"dtype": np.int32} if "dtype" in signature(spaces.Discrete).parameters else {}
"""Gymnasium 1.1's `Discrete` has only int64."""
QUICK = {"batch_size": 8, "width": 16, "score_games": 16, "iterations": 40}
QUICK |= {"learning_rate": 0.01}
TINY = {"batch_size": 4, "width": 8, "score_games": 4, "iterations": 3}


def play(team, env, seed=0):
    (observations, infos), total = env.reset(seed=seed), 0.0
    team.reset()
    while env.agents:
        observations, rewards, _, _, infos = env.step(team.act(observations, infos))
        total += np.mean(list(rewards.values()))
    return total


def picture(self, bit):
    image = np.full((3, 3), 200, np.uint8)
    image[bit] = 40
    return image


KINDS = {
    "discrete observations": {"seen": spaces.Discrete(2, start=3), "show": lambda _, bit: 3 + bit},
    "dict observations": {
        "seen": spaces.Dict(bit=spaces.Discrete(2), level=spaces.Box(0, 1, (1,))),
        "show": lambda _, bit: {"bit": bit, "level": np.ones(1, np.float32)},
    },
    "pictures": {"seen": spaces.Box(0, 255, (3, 3), np.uint8), "show": picture},
    "multi-discrete actions": {
        "actions": spaces.MultiDiscrete([2, 2], start=[1, 0]),
        "paid": lambda _, action, bit: float(action[0] - 1 == bit),
    },
    "multi-binary actions": {
        "actions": spaces.MultiBinary(2),
        "paid": lambda _, action, bit: float(action[0] == bit),
    },
    "int32 actions": {"actions": spaces.Discrete(2, **INT32)},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_space_is_learned_and_played(learner, echo, kind):
    env = type("Kind", (echo,), KINDS[kind])()
    agent = learner(env, **QUICK | {"iterations": 70, "score_every": 10}).learn()
    assert agent.summary()["greedy_return"] == play(agent.team(), env) == 3  # chance gives 1.5


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e6), (1, -500)])
def test_rewards_of_any_scale_and_offset_are_learned(learner, echo, scale, offset):
    class Paid(echo):
        def paid(self, action, bit):
            return scale * (action == bit) + offset

    found = learner(Paid(), **QUICK).learn().summary()["greedy_return"]
    assert (found - 3 * offset) / scale == pytest.approx(3)


@pytest.mark.parametrize("wage", [100.0, -100.0])
def test_an_offset_still_decides_whether_to_end_a_game(learner, echo, wage):
    class Job(echo):
        def paid(self, action, bit):
            return wage

        def step(self, actions):
            self.t = self.steps - 1 if actions["a"] else self.t
            return super().step(actions)

    assert learner(Job(), **QUICK).learn().summary()["greedy_return"] == max(wage, 3 * wage)


@pytest.mark.parametrize("where", ["info", "observation"])
def test_a_masked_action_or_message_is_never_played(learner, echo, where):
    legal = np.array([[1, 0, 0, 0, 0, 1], [0, 1, 0, 1, 1, 0]], np.int8)  # 3 messages, 2 actions

    class Masked(echo):
        actions, said = spaces.Discrete(6), 0
        seen = spaces.Dict(action_mask=spaces.MultiBinary(6), word=spaces.Discrete(3))
        seen = seen if where == "observation" else spaces.Discrete(3)

        def show(self, bit):
            return self.said if where == "info" else {"action_mask": legal[bit], "word": self.said}

        def info(self, bit):
            return {"action_mask": legal[bit]} if where == "info" else {}

        def paid(self, action, bit):
            assert legal[bit, action], "a masked action was played"
            self.said = action // 2  # the last to speak is b
            return 1.0

    env, hears = Masked(), {"a": {"b": 6 * (where == "observation")}}
    agent = learner(env, num_messages=3, hears=hears, **TINY | {"batch_size": 16}).learn()
    assert agent.summary()["scrambled_return"] == 3
    assert [play(agent.team(), env, seed) for seed in range(5)] == [3] * 5
    if where == "info":
        with pytest.raises(ValueError, match=r"call act\(observations, infos\)"):
            agent.team().act(env.reset()[0])


def test_a_player_with_an_empty_mask_waits(learner, echo):
    class Turns(echo):
        def deal(self):
            seen, _ = super().deal()
            moves = {agent: agent == "ab"[self.t % 2] for agent in seen}
            return seen, {a: {"action_mask": np.int8([0, moves[a]])} for a in seen}

        def step(self, actions):
            assert actions == {"a": 1 - self.t % 2, "b": self.t % 2}
            return super().step(actions)

        def paid(self, action, bit):
            return float(action)

    agent = learner(Turns(), **TINY).learn()
    assert agent.summary()["greedy_return"] == play(agent.team(), Turns()) == 1.5


def test_agents_who_stay_listed_after_the_end_do_not_play_on(learner, echo):
    env = type("Lingering", (echo,), {"leave": lambda _: None, "paid": lambda *_: 1.0})()
    assert learner(env, **TINY).learn().summary()["greedy_return"] == 3


def test_a_long_game_is_played_out_unless_a_cut_is_asked_for(learner, echo):
    env = type(
        "Long", (echo,), {"steps": 1010, "paid": lambda self, *_: float(self.t in (3, 1009))}
    )()
    for cut, total in ((None, 2), (7, 1)):
        agent = learner(env, batch_size=1, width=4, clock=1, max_steps=cut).learn(1)
        assert agent.metrics[0]["training_return"] == total


def test_an_endless_game_is_an_error(learner, echo, monkeypatch):
    monkeypatch.setattr("metarl_agents.rl.games.MAX_STEPS", 20)
    with pytest.raises(ValueError, match="did not end within 20 steps"):
        learner(type("Endless", (echo,), {"steps": 10**9})(), **TINY).learn()


def test_an_env_that_cannot_be_copied_trains(learner):
    env = BaseParallelWrapper(lewis_v0.parallel_env(num_objects=2, num_messages=2))
    env.lock = threading.Lock()
    assert learner(env, **QUICK).learn().summary()["greedy_return"] == 1


def test_no_result_depends_on_being_given_a_function(learner, relay):
    settings = {"num_messages": {"scout": 3}, "hears": {"runner": {"scout": 0}}, **TINY}
    given, made = (learner(env, **settings).learn() for env in (relay, type(relay)))
    assert list(given.metrics) == list(made.metrics)
    assert given.env_steps == 2 * 3 * 4  # the games that score it do not count


def test_a_pickled_agent_learns_as_the_original(learner):
    agent = learner(lewis_v0.parallel_env(), **TINY).learn(2)
    twin = pickle.loads(pickle.dumps(agent))
    assert list(twin.learn(5).metrics) == list(agent.learn(5).metrics)
    team = pickle.loads(pickle.dumps(agent.team()))
    env = lewis_v0.parallel_env()
    assert env.exact_value(team) == agent.summary()["greedy_return"]


@pytest.mark.parametrize("preset", ["default", "reference"])
def test_torch_defaults_do_not_matter(learner, preset):
    def result():
        env = switch_riddle_v0.parallel_env()
        agent = learner(env, preset=preset, **TINY).learn()
        return list(agent.metrics), agent.summary(), play(agent.team(), env)

    expected = result()
    torch.set_default_device("meta")
    torch.set_default_dtype(torch.float64)
    try:
        assert result() == expected
    finally:
        torch.set_default_device(None)
        torch.set_default_dtype(torch.float32)


def test_indices_are_64_bit_where_numpy_counts_in_32(learner, monkeypatch):
    """As on Windows with NumPy 1."""
    expected = list(learner(switch_riddle_v0.parallel_env(), **TINY).learn().metrics)
    arange = np.arange

    def narrow(*arguments, dtype=None):
        found = arange(*arguments, dtype=dtype)
        return found.astype(np.int32) if dtype is None and found.dtype == np.int64 else found

    monkeypatch.setattr(np, "arange", narrow)
    assert list(learner(switch_riddle_v0.parallel_env(), **TINY).learn().metrics) == expected


def test_running_statistics_are_saved_and_scoring_leaves_them(learner, echo, tmp_path):
    from gymnasium.wrappers.utils import RunningMeanStd

    class Normalised(echo):
        def __init__(self):
            super().__init__()
            self.moments = RunningMeanStd(shape=(2,))

        def show(self, bit):
            self.moments.update(super().show(bit)[None])
            return (super().show(bit) - self.moments.mean).astype(np.float32)

    def make():
        return learner(Normalised(), **TINY | {"score_every": 1})

    first = make().learn(2)
    first.summary()
    first.save(tmp_path)
    assert first.statistics()["moments.0.count"] == pytest.approx(2 * 4 * 4 * 2, abs=0.01)
    assert list(load(tmp_path, Normalised()).learn(1).metrics) == list(make().learn().metrics)


class Net(nn.Module):
    def __init__(self, blind=False):
        super().__init__()
        self.fixed, self.free = nn.Linear(2, 8).requires_grad_(False), nn.Linear(8, 8)
        self.dropout, self.blind = nn.Dropout(0.05), blind

    def forward(self, observations):
        return self.free(self.dropout(self.fixed(observations * 9 * (not self.blind))))


@pytest.mark.parametrize("blind", [False, True])
def test_a_users_encoder_is_what_reads_observations(learner, echo, blind, tmp_path):
    torch.manual_seed(0)
    net = Net(blind)
    before, state = {k: v.clone() for k, v in net.state_dict().items()}, torch.get_rng_state()
    agent = learner(echo(), encoder=net, **QUICK).learn()
    assert torch.equal(torch.get_rng_state(), state)
    assert (agent.summary()["greedy_return"] == 3) != blind
    assert torch.equal(net.fixed.weight, before["fixed.weight"])
    assert not torch.equal(net.free.weight, before["free.weight"])
    agent.save(tmp_path)
    assert load(tmp_path, echo(), encoder=Net(blind)).summary() == agent.summary()
    with pytest.raises((TypeError, ValueError), match="encoder"):
        load(tmp_path, echo())


@pytest.mark.parametrize("share", [True, False])
def test_an_encoder_with_batch_norm_trains_where_a_step_has_one_row(learner, share):
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(5, 16), norm := nn.BatchNorm1d(16), nn.ReLU())
    env = lewis_v0.parallel_env(num_objects=3, num_messages=3)
    agent = learner(env, encoder=encoder, share_parameters=share, **QUICK | {"batch_size": 64})
    assert agent.learn().summary()["greedy_return"] > 0.6  # silence earns 1/3
    assert norm.running_mean.any()


def test_an_encoder_that_holds_an_infinite_mask_opens_again(tmp_path):
    def encoder():
        module = nn.Linear(3, 4)
        module.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(3))
        return module

    agent = RIAL(switch_riddle_v0.parallel_env(), encoder=encoder(), batch_size=4).learn(1)
    agent.save(tmp_path)
    assert load(tmp_path, encoder=encoder()).summary() == agent.summary()


@pytest.mark.parametrize("encoder", [nn.Linear(5, 4), nn.Flatten(0)])
def test_an_encoder_that_does_not_fit_is_told_what_would(echo, encoder):
    with pytest.raises(ValueError, match=r"from \(rows, 2\) to \(rows, any\)"):
        RIAL(echo(), encoder=encoder)


def test_a_module_with_lazy_layers_is_refused_until_it_has_been_called(echo):
    encoder = nn.Sequential(nn.LazyLinear(4))
    with pytest.raises(ValueError, match="the encoder has lazy layers"):
        RIAL(echo(), encoder=encoder)
    encoder(torch.zeros(1, 2))
    assert RIAL(echo(), encoder=encoder).learn(1).iteration == 1


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (RIAL, {"mute": True}, "nothing to mute"),
        (RIAL, {"num_messages": 2}, "num_messages=2 does not divide"),
        (RIAL, {"num_messages": {"scuot": 3}}, "did you mean 'scout'"),
        (RIAL, {"num_messages": 3, "preset": "search"}, "knows only the switch riddle"),
        (DIAL, {"num_messages": 3}, "DIAL must know where"),
        (DIAL, {"num_messages": {"scout": 3}, "hears": {"runner": {"scout": 1}}}, "cannot hear"),
    ],
)
def test_a_channel_that_cannot_be_served_is_told_why(relay, kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(relay, **settings)


def test_the_wrong_kind_of_env_is_told_what_would_work(learner, relay):
    with pytest.raises(TypeError, match="Use its parallel_env"):
        learner(switch_riddle_v0.env())
    with pytest.raises(TypeError, match="needs a PettingZoo ParallelEnv"):
        learner(switch_riddle_v0.vector_env(num_envs=2))
    relay.action_space, relay.max_cycles = lambda agent: spaces.Box(0, 1), 2
    with pytest.raises(TypeError, match="Discrete or MultiDiscrete actions"):
        learner(relay)


def test_an_agent_who_has_just_left_is_given_no_action(relay):
    team = RIAL(relay, num_messages={"scout": 3}, **TINY).team()
    first, infos = relay.reset(seed=0)
    seen, *_, infos = relay.step(team.act(first, infos, relay.agents))
    seen["scout"] = first["scout"]  # its last observation, as PettingZoo's own envs give one
    assert list(team.act(seen, infos, relay.agents)) == ["runner"]


def test_restarts_after_loading_start_from_the_encoder_that_the_run_began_with(echo, tmp_path):
    settings = TINY | {"iterations": 32, "restarts": 3}
    agent = RIAL(echo(), encoder=(net := Net(False)), **settings).learn(1)
    agent.save(tmp_path / "whole")
    agent.save(tmp_path / "slim", slim=True)
    agent.learn(4)
    for name in ("slim", "whole"):
        loaded = load(tmp_path / name, echo(), encoder=(other := Net(False))).learn(4)
        assert torch.equal(other.fixed.weight, net.fixed.weight)
    assert list(loaded.metrics) == list(agent.metrics)


def test_a_layer_of_an_encoder_learns_once_it_is_unfrozen(echo, tmp_path):
    RIAL(echo(), encoder=Net(False), **TINY).learn(1).save(tmp_path)
    assert load(tmp_path, encoder=Net(False).requires_grad_()).iteration == 1
    agent = load(tmp_path, echo(), encoder=(net := Net(False)))
    before = net.fixed.requires_grad_().weight.clone()
    agent.learn(1)
    assert not torch.equal(net.fixed.weight, before)
