"""A team plays the same through PettingZoo, the exact evaluator and the training unroll."""

import itertools

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import DIAL, RIAL
from metarl_agents.comm.play import Greedy, play
from metarl_agents.comm.team import Team
from metarl_agents.rl.games import Games
from metarl_envs import SwitchRules, exact, switch_riddle_v0

VARIANTS = [
    (RIAL, {"previous_action": True}),
    (RIAL, {"preset": "reference", "share_parameters": False, "dropout": 0.5}),
    (DIAL, {}),
    (DIAL, {"preset": "search", "share_parameters": False, "toggle": True}),
    (DIAL, {"preset": "reference", "outside": "act"}),
]


@torch.no_grad()
def erratic_network(kind=RIAL, env=None, **settings):
    """Large random weights, so that every part of a history changes what is done."""
    trainer = kind(
        env or switch_riddle_v0.parallel_env(), **{"width": 16, "seed": 3} | settings
    ).trainer
    network, rng = trainer.network, np.random.default_rng(0)
    for weight in network.parameters():
        weight *= 4
    for member in network.members:
        member.output.bias[0] = 100  # never tell, while each output's mean is measured and removed
    (wave,) = (play(network, wave, Greedy(network)) for wave in trainer.games.waves(rng))
    for number, member in enumerate(network.members):
        count = len(network.members)
        outputs = torch.cat([s.outputs[s.seats.agents % count == number] for s in wave.steps])
        member.output.bias -= outputs.mean(0)
        urges = (outputs - outputs.mean(0))[:, :2].diff()  # to tell; never on the first day
        member.output.bias[0] += max(urges.quantile(0.7), urges[:12].max() + 1e-3)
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
    waves = Games(BaseParallelWrapper(env), 20).waves(np.random.default_rng(0))
    (wave,) = (play(network, wave, Greedy(network)) for wave in waves)
    batched = [[] for _ in range(20)]
    for seats, _, _, chosen, *_ in wave.steps:
        messages = chosen[:, 1] ^ (seats.observations[:, 1:].argmax(1) * ("toggle" in settings))
        in_room = seats.observations[:, 0] == 1
        for game, action in np.array([seats.games, 2 * messages + chosen[:, 0]]).T[in_room]:
            batched[game].append(action)

    team = Team(network)  # one team for all the games, back to back
    alone = [play_one(team, env, s) for s in np.random.default_rng(0).integers(2**31, size=20)]
    assert [taken for _, taken, _ in alone] == batched
    assert len({tuple(taken) for taken in batched}) > 3
    assert [reward for *_, reward in alone] == wave.rewards.sum(0).tolist()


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
