"""A team plays the same through PettingZoo, the exact evaluator and the training unroll."""

import itertools

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import DIAL, RIAL
from metarl_agents.comm.batch import Batch
from metarl_agents.comm.team import Team
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import play_games
from metarl_envs import SwitchRules, exact, levers_v0, switch_riddle_v0, traffic_junction_v0

VARIANTS = [
    (RIAL, {"previous_action": True}),
    (RIAL, {"preset": "reference", "share_parameters": False}),
    (DIAL, {"seed": 1}),
    (DIAL, {"preset": "search", "share_parameters": False}),
    (DIAL, {"preset": "reference", "turn": None}),
]


@torch.no_grad()
def erratic_network(kind=RIAL, env=None, **settings):
    """Large random weights, so that every part of a history changes what is done."""
    settings = {"width": 16, "seed": 3, "batch_size": 32, "epsilon": 0.0} | settings
    agent = kind(env or switch_riddle_v0.parallel_env(), **settings)
    network = agent.network
    for weight in network.parameters():
        weight *= 4
    for member in network.members:
        member.output.bias[0] = 100  # always action 0, while each output's mean is measured
    batch = Batch(agent, np.random.default_rng(0))
    for number, member in enumerate(network.members):
        own = batch.acting & (
            torch.arange(len(agent.layout.agents)) % len(network.members) == number
        )
        outputs = torch.cat(batch.target_outputs, -1)[own]
        member.output.bias -= outputs.mean(0)
        urges = (outputs - outputs.mean(0))[:, :2].diff()  # to tell; never on the first day
        first = urges[: max(own[0].sum(), 1)]
        member.output.bias[0] += max(urges.quantile(0.7), first.max()) + 1e-3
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


def assert_alone_as_in_a_batch(team, env):
    played = play_games(team, Games(BaseParallelWrapper(env), 12), np.random.default_rng(0), True)
    for game, seed in enumerate(np.random.default_rng(0).integers(2**31, size=12).tolist()):
        (observations, infos), taken = env.reset(seed=seed), []
        team.reset()  # one team for all the games, back to back
        while env.agents:
            taken.append([*(actions := team.act(observations, infos)).values()])
            observations, *_, infos = env.step(actions)
        assert taken == played.actions[game, : played.lengths[game]].tolist()
    assert len(np.unique(played.actions, axis=0)) > 3


@pytest.mark.parametrize(("kind", "settings"), VARIANTS)
def test_a_game_alone_or_in_a_batch_gets_the_same_actions(kind, settings):
    env = switch_riddle_v0.parallel_env(num_agents=4, message_bits=2)
    assert_alone_as_in_a_batch(Team(erratic_network(kind, env, **settings)), env)


def test_a_newcomer_remembers_nothing_alone_or_in_a_batch():
    env = traffic_junction_v0.parallel_env()
    team = Team(erratic_network(env=env, previous_action=True, clock=0))
    assert_alone_as_in_a_batch(team, env)
    sights, answers = np.random.default_rng(0).random((9, team._layout.observation_size)), set()
    for sight in sights:
        team.act({env.possible_agents[0]: sight})
        team.act({env.possible_agents[0]: sights[0]}, {env.possible_agents[0]: {"new_agent": True}})
        answers.add(team._memory.hidden[0].tobytes())
    assert len(answers) == 1


def test_the_agents_of_an_anonymous_game_are_not_told_their_seats():
    env = levers_v0.parallel_env(pool=20)
    team = RIAL(env, preset="reference", width=8, share_parameters=True).team()
    seen = env.reset(seed=0)[0][env.possible_agents[0]][None]
    states = [team.respond(seat, team.start(seat), seen)[1].hidden for seat in range(5)]
    assert len(np.unique(states, axis=0)) == 1
    with pytest.raises(ValueError, match="must not know their own numbers"):
        RIAL(env, share_parameters=False)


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
    team, rng = Team(erratic_network(turn=None)), np.random.default_rng(0)
    own, played = rng.random((6, 3)), set()
    for _ in range(5):
        team.reset()
        days = [team.act({"prisoner_0": rng.random(3), "prisoner_2": seen}) for seen in own]
        played.add(tuple(actions["prisoner_2"] for actions in days))
    assert len(played) == 1


@pytest.mark.parametrize(("logit", "bit"), [(-0.01, 0), (0.01, 1), (0.4, 1)])
def test_dial_rounds_at_the_midpoint_of_its_channel_and_sends_whole_bits(logit, bit):
    network = erratic_network(DIAL, preset="reference")
    output = network.members[0].output.requires_grad_(False)
    output.weight.zero_()
    output.bias.copy_(torch.tensor([1, 0, logit]))
    assert Team(network).act({"prisoner_0": [1, 1, 0]}) == {"prisoner_0": 2 * bit}


def test_a_team_knows_its_channel():
    assert Team(erratic_network()).channel == switch_riddle_v0.parallel_env().channel


def test_a_team_is_a_snapshot():
    network, env = erratic_network(), switch_riddle_v0.parallel_env()
    team = Team(network)
    before = [play_one(team, env, seed) for seed in range(5)]
    network.members[0].output.weight.data.neg_()
    assert [play_one(team, env, seed) for seed in range(5)] == before
    assert [play_one(Team(network), env, seed) for seed in range(5)] != before


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"prisonr_1": [1, 1, 0]}, "did you mean 'prisoner_1'"),
        ({"prisoner_1": [1, 1]}, r"prisoner_1 .* must have shape \(3,\), got \(2,\)"),
        ({"prisoner_1": [1, np.nan, 0]}, "prisoner_1 must be finite"),
        ({"prisoner_1": "on"}, "prisoner_1 does not fit"),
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
