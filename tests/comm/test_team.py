"""A team plays the same through PettingZoo, the exact evaluator and the training unroll."""

import itertools

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.comm.config import DIALConfig, RIALConfig
from metarl_agents.comm.games import make_games
from metarl_agents.comm.layout import Layout
from metarl_agents.comm.network import Network
from metarl_agents.comm.team import Team
from metarl_agents.comm.unroll import play, returns
from metarl_agents.comm.wire import Wire
from metarl_envs import SwitchRules, exact, switch_riddle_v0

VARIANTS = [
    (RIALConfig, {}),
    (RIALConfig, {"preset": "reference", "share_parameters": False, "dropout": 0.5}),
    (DIALConfig, {"share_parameters": False, "toggle": True}),
    (DIALConfig, {"preset": "reference", "outside": "act"}),
]


def erratic_network(kind=RIALConfig, env=None, **settings):
    """Large random weights, so that every part of a history changes what is done."""
    env = env or switch_riddle_v0.parallel_env()
    network = Network(Layout(env, kind.for_env(env, width=16, **settings)))
    network.initialise(np.random.default_rng(3))
    network.parameters *= 4
    bias, games = network.layers["output"].bias, make_games(env, network.layout, 30)
    bias[..., 0] = 100  # never tell, while each output's mean is measured and removed
    games.reset(np.random.default_rng(0))
    outputs = torch.cat([day.forward.outputs for day in play(network, games, None)], 1)
    bias -= outputs.mean(1, keepdim=True)
    bias[..., 0] += outputs[..., :2].diff().std() / 2
    return network


def play_one(team, env, seed):
    """The visitors, the occupants' actions and the reward of one game through the Parallel API."""
    observations, _ = env.reset(seed=seed)
    team.reset()
    visits, taken = [], []
    while env.agents:
        actions = team.act(observations)
        assert all(type(action) is int for action in actions.values())
        visits.append(next(n for n, agent in enumerate(env.agents) if observations[agent][0]))
        taken.append(actions[env.agents[visits[-1]]])
        observations, rewards, *_ = env.step(actions)
    return visits, taken, rewards["prisoner_0"]


@pytest.mark.parametrize(("kind", "settings"), VARIANTS)
def test_a_game_alone_or_in_a_training_batch_gets_the_same_actions(kind, settings):
    env = switch_riddle_v0.parallel_env(message_bits=2)
    network = erratic_network(kind, env, **settings)
    games = make_games(BaseParallelWrapper(env), network.layout, 20)
    games.reset(np.random.default_rng(0))
    days = play(network, games, None)
    batched = [[] for _ in range(20)]
    for day in days:
        in_room = day.inputs.flatten(0, 1)[day.rows, 0].numpy() == 1
        seen = day.inputs.flatten(0, 1)[day.rows, 1:5].numpy()
        messages = day.chosen[:, 1] ^ (seen.argmax(1) * network.config.toggle)
        for seat, action in np.array([day.seats, 2 * messages + day.chosen[:, 0]]).T[in_room]:
            batched[seat // 3].append(action)

    team = Team(network)  # one team for all the games, back to back
    alone = [play_one(team, env, s) for s in np.random.default_rng(0).integers(2**31, size=20)]
    assert [taken for _, taken, _ in alone] == batched
    assert len({tuple(taken) for taken in batched}) > 3
    assert [reward for *_, reward in alone] == returns(days).tolist()


@pytest.mark.parametrize(("kind", "settings"), VARIANTS)
def test_answers_to_the_evaluator_are_those_of_act(kind, settings):
    team, rules = Team(erratic_network(kind, **settings)), SwitchRules()
    sights = np.array([[0, 0, 0], [1, 1, 0], [1, 0, 1]], np.float32)
    histories = np.array(list(itertools.product(range(3), repeat=3)))
    memory, answers = team.start(1)[np.zeros(27, int)], []
    for day in histories.T:
        actions, memory = team.respond(1, memory, sights[day])
        answers.append(actions)
    for history, expected in zip(histories, np.transpose(answers), strict=True):
        team.reset()
        acted = [team.act({"prisoner_1": sights[sight]})["prisoner_1"] for sight in history]
        assert acted == expected.tolist()
    assert len(np.unique(answers)) > 1
    assert exact.team_value(team, rules).exact is not None


def test_a_prisoner_acts_on_its_own_history_alone():
    team, rng = Team(erratic_network(outside="act")), np.random.default_rng(0)
    own, played = rng.random((6, 3)), set()
    for _ in range(5):
        team.reset()
        days = [team.act({"prisoner_0": rng.random(3), "prisoner_2": seen}) for seen in own]
        played.add(tuple(actions["prisoner_2"] for actions in days))
    assert len(played) == 1


@pytest.mark.parametrize(("logit", "bit"), [(-0.01, 0), (0.01, 1), (0.4, 1)])
def test_dial_rounds_at_the_midpoint_of_its_channel_and_sends_whole_bits(logit, bit):
    network = erratic_network(DIALConfig, channel_noise=0, message_gain=1, batch_size=1)
    network.layers["output"].weight.zero_()
    network.layers["output"].bias.copy_(torch.tensor([1, 0, logit]))
    assert Team(network).act({"prisoner_0": [1, 1, 0]}) == {"prisoner_0": 2 * bit}

    wire, game = Wire(network.layout, network.config, np.random.default_rng(0)), np.array([0])
    assert wire.send(game, np.float32([[logit]])) == bit
    heard = wire.hear(game, np.float32([[1, 1 - bit, bit]]))[0]
    assert heard == pytest.approx(torch.tensor([-logit, logit]).sigmoid().numpy())


def test_a_team_is_a_snapshot():
    network, env = erratic_network(), switch_riddle_v0.parallel_env()
    team = Team(network)
    before = [play_one(team, env, seed) for seed in range(5)]
    network.parameters.neg_()
    assert [play_one(team, env, seed) for seed in range(5)] == before
    assert [play_one(Team(network), env, seed) for seed in range(5)] != before


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"prisonr_1": [1, 1, 0]}, "did you mean 'prisoner_1'"),
        ({"prisoner_1": [1, 1]}, r"prisoner_1 must have shape \(3,\), got \(2,\)"),
        ({"prisoner_1": [1, np.nan, 0]}, "prisoner_1 must be finite"),
        ({"prisoner_1": "on"}, "prisoner_1 must be numbers"),
    ],
)
def test_a_bad_observation_is_named_and_changes_nothing(bad, message):
    team, good = Team(erratic_network()), {"prisoner_0": [1, 1, 0]}
    expected = [team.act(good) for _ in range(6)]
    team.reset()
    for actions in expected:
        with pytest.raises(ValueError, match=message):
            team.act(good | bad)
        assert team.act(good) == actions


def test_what_reset_returns_is_not_mistaken_for_observations():
    with pytest.raises(TypeError, match="dict of each agent's observation, got tuple"):
        Team(erratic_network()).act(switch_riddle_v0.parallel_env().reset(seed=0))


def test_a_team_refuses_other_rules():
    team = Team(erratic_network())
    with pytest.raises(ValueError, match="has 3 agents"):
        exact.team_value(team, SwitchRules(num_agents=4))
    with pytest.raises(ValueError, match="size 3, got 5"):
        exact.team_value(team, SwitchRules(message_bits=2))
