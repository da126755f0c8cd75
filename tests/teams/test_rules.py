"""The rule that defines each team."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from metarl_agents.comm.targets import ReturnScale
from metarl_agents.rl.advantages import gae
from metarl_agents.teams.batch import Batch
from metarl_agents.teams.commnet import CommNet
from metarl_agents.teams.config import IC3NetConfig, IPPOConfig
from metarl_agents.teams.credit import lambda_returns, sequence_information
from metarl_agents.teams.dial_ppo import DialPPO
from metarl_agents.teams.ic3net import CLOSED, IC3Net
from metarl_agents.teams.ippo import IPPO
from metarl_agents.teams.mappo import MAPPO
from metarl_agents.teams.tarmac import TarMAC
from metarl_envs import lewis_v0, switch_riddle_v0, traffic_junction_v0

TINY = {"batch_size": 16, "width": 8, "score_games": 4, "iterations": 3}


def batch_of(agent):
    batch = Batch(agent, np.random.default_rng(0))
    agent.prepare(batch, ReturnScale().updated(batch.played, 1))
    return batch


def outputs_of(agent, batch):
    return agent.network.split(agent.network.outputs(batch.rows(batch.states)))


def first_values(agent):
    """Of agent a, in the first step of each game; and the bits (games, agents)."""
    batch = batch_of(agent)
    values = batch.spread(agent.values(batch, outputs_of(agent, batch)))
    return values[0, :, 0].detach().numpy(), batch.arrays["observations"][0].argmax(-1)


def kinds(values):
    return 1 + (np.diff(np.sort(values)) > 1e-5).sum()


def test_ippos_critic_sees_only_its_own_agent(swap):
    values, bits = first_values(IPPO(swap(), **TINY))
    assert [kinds(values), kinds(values[bits[:, 0] == 0])] == [2, 1]


def test_mappos_critic_sees_all_observations_and_its_actors_do_not(swap):
    agent = MAPPO(swap(), **TINY)
    assert kinds(first_values(agent)[0]) == 4
    assert kinds(batch_of(agent).states[0, :, 0, 0].detach().numpy()) == 2


def test_mappos_critic_sees_the_state_where_there_is_one(swap):
    class Stated(swap):
        state_space = spaces.Discrete(3)

        def state(self):
            return 2

    assert kinds(first_values(MAPPO(Stated(), **TINY))[0]) == 2


@pytest.mark.parametrize("kind", [DialPPO, IPPO])
def test_only_in_dial_ppo_does_a_listener_send_gradients_to_the_speaker(kind):
    agent = kind(lewis_v0.parallel_env(), **TINY)
    batch, weight = batch_of(agent), agent.network.output.weight
    for each in batch.passes(2):
        (gradient,) = torch.autograd.grad(each.states[-1, :, 1].sum(), weight, allow_unused=True)
        crosses = gradient is not None and bool(agent.network.split(gradient.T).messages.any())
        assert crosses == (kind is DialPPO)


@pytest.mark.parametrize("kind", [DialPPO, IPPO])
def test_only_in_ippo_is_a_symbol_an_action(kind):
    arrays = batch_of(kind(lewis_v0.parallel_env(), **TINY)).arrays
    assert (arrays["log_probs"][arrays["speaking"]] < 0).all() == (kind is IPPO)


def test_commnet_hears_the_mean_of_the_others_who_are_present(swap):
    states, present = torch.tensor([[[1.0], [2], [6], [0]]]), torch.tensor([[1, 1, 1, 0]]).bool()
    heard = CommNet(swap(), **TINY).network.link(states, present)
    assert heard[present].ravel().tolist() == [4, 3.5, 1.5]


def test_tarmac_weighs_values_by_the_match_of_query_and_key(swap):
    link = TarMAC(swap(), key_size=4, **TINY).network.link
    states = torch.from_numpy(np.random.default_rng(0).normal(size=(1, 3, 8))).float()
    heard = link(states, torch.tensor([[True, False, True]]))
    speakers = states[0, [0, 2]]
    weights = (link.key(speakers) @ link.query(states[0, 0]) / 2).softmax(0)
    torch.testing.assert_close(heard[0, 0], weights @ link.value(speakers))


def test_nothing_is_heard_of_an_agent_who_closed_its_gate(swap):
    said = []

    class Overhearing(nn.Module):
        def forward(self, states, present):
            said.append(states.detach())
            return states

    batch = batch_of(IC3Net(swap(), link=Overhearing(), **TINY))
    closed = batch.arrays["gates"][0] == CLOSED
    assert closed.any()
    assert said[0].any(-1).all()
    assert (said[1].any(-1).numpy() == ~closed).all()


def test_a_link_gets_nothing_of_a_car_that_has_left():
    absent = []

    class Overhearing(nn.Module):
        def forward(self, states, present):
            absent.append(states[~present].detach())
            return states

    batch_of(CommNet(traffic_junction_v0.parallel_env(), link=Overhearing(), **TINY))
    assert len(torch.cat(absent))
    assert not torch.cat(absent).any()


def test_ic3nets_gate_learns_by_the_policy_gradient(swap):
    agent = IC3Net(swap(), signalling=0, randomness=0, **TINY)
    before = agent.network.split(agent.network.output.bias).gates.tolist()
    assert agent.network.split(agent.learn(1).network.output.bias).gates.tolist() != before


@pytest.mark.parametrize(("signalling", "opens"), [(0.5, True), (0, False)])
def test_the_help_to_speak_opens_gates_that_have_closed(signalling, opens, swap):
    settings = TINY | {"iterations": 40, "learning_rate": 0.1, "randomness": 0}
    agent = IC3Net(swap(), signalling=signalling, **settings)
    with torch.no_grad():
        agent.network.split(agent.network.output.bias).gates[CLOSED] = 12
    assert ((batch_of(agent.learn(15)).arrays["gates"] != CLOSED).mean() > 0.5) == opens


@pytest.mark.parametrize(("kind", "expected"), [(IC3Net, 1), (CommNet, 2)])
def test_only_ic3nets_agents_go_by_their_own_rewards(kind, expected, swap):
    class Dilemma(swap):
        """Giving costs an agent 1, and brings the other 3."""

        max_cycles = 1

        def step(self, actions):
            seen, _, *rest = super().step(actions)
            paid = {me: 1 + 3 * actions[you] - actions[me] for me, you in ("ab", "ba")}
            return seen, {agent: (pay + 1) / 2 for agent, pay in paid.items()}, *rest

    agent = kind(
        Dilemma(), learning_rate=0.01, **TINY | {"iterations": 15, "batch_size": 64}
    ).learn()
    assert agent.summary()["greedy_return"] == expected


@pytest.mark.parametrize("game", [switch_riddle_v0, traffic_junction_v0])
def test_a_second_pass_with_the_same_weights_repeats_the_first(learner, game):
    batch = batch_of(learner(game.parallel_env(), **TINY))
    first, second = (batch.rows(each.states) for each in batch.passes(2))
    torch.testing.assert_close(first, second)


def test_a_newcomer_remembers_nothing_of_its_slot(swap):
    class Replaced(swap):
        def info(self, agent):
            return {"new_agent": agent == "a"}

        def step(self, actions):
            self.bits = {"a": 0, "b": 0}
            return super().step(actions)

    states = batch_of(IPPO(Replaced(), **TINY)).states[1, :, :, 0].detach().numpy()
    assert [kinds(states[:, 0]), kinds(states[:, 1])] == [1, 2]


def played(own, playing, new):
    """One game, from lists of (steps, agents)."""
    own, playing, new = np.array([own], float), np.array([playing], bool), np.array([new], bool)
    return SimpleNamespace(own_rewards=own, rewards=own.mean(-1), playing=playing, new=new)


def test_advantages_are_gaes_where_all_act_at_every_step():
    own, values = np.random.default_rng(0).normal(size=(2, 5, 3))
    game, config = played(own, np.ones((5, 3)), np.zeros((5, 3))), IPPOConfig()
    returns = lambda_returns(game, values[:, None], np.ones((5, 1, 3), bool), config)
    team = np.tile(own.mean(1), (3, 1))
    expected = gae(team, values.T, config.discount, config.gae_lambda)
    np.testing.assert_allclose(returns[:, 0] - values, expected.T)


@pytest.mark.parametrize(("config", "expected"), [(IPPOConfig, 7), (IC3NetConfig, 1)])
def test_an_agent_who_has_left_shares_the_teams_later_rewards_but_not_its_successors(
    config, expected
):
    game = played([[1], [2], [4]], [[1], [0], [1]], [[0], [0], [1]])
    settings, acting = config(discount=1, gae_lambda=1), game.playing.swapaxes(0, 1)
    assert lambda_returns(game, np.zeros((3, 1, 1)), acting, settings)[0].item() == expected


@pytest.mark.parametrize(
    ("second", "bits"), [([0, 0, 1, 1], (1 + 1) / 2), ([0, 1, 0, 1], (1 + 2) / 2)]
)
def test_a_repeated_symbol_earns_no_bonus(second, bits):
    shares = torch.eye(2)[torch.tensor([[0, 0, 1, 1], second])][:, :, None]
    information = sequence_information(shares, np.ones((2, 4, 1), bool))
    assert information.item() == pytest.approx(bits * np.log(2), abs=1e-4)


@pytest.mark.parametrize(("second", "bits"), [([0, 0, 1, 1], 1 / 2), ([0, 1, 0, 1], 2 / 2)])
def test_what_a_teammate_says_too_earns_no_bonus(second, bits):
    shares = torch.eye(2)[torch.tensor([[0, 0, 1, 1], second]).T][None]
    information = sequence_information(shares, np.ones((1, 4, 2), bool))
    assert information.item() == pytest.approx(bits * np.log(2), abs=1e-4)


def test_a_speaker_in_doubt_earns_half_of_one_whose_words_are_sure():
    information = sequence_information(torch.full((1, 4, 1, 2), 0.5), np.ones((1, 4, 1), bool))
    assert information.item() == pytest.approx(np.log(2) / 2, abs=1e-4)


def test_only_an_agent_who_is_too_sure_gets_an_entropy_bonus():
    agent = IPPO(lewis_v0.parallel_env(), **TINY)
    agent.network.split(agent.network.output.bias.data).actions[0] = 20  # the listener's
    speaker, listener = agent.learn(1).entropy_weight.view(-1, 2).T
    assert speaker.max() < 0.2
    assert listener.min() > 1.5


def test_dial_ppos_speaker_cannot_favour_one_word():
    agent = DialPPO(lewis_v0.parallel_env(), **TINY | {"batch_size": 256, "learning_rate": 0})
    agent.network.split(agent.network.output.bias.data).messages[0] = 2
    arrays = batch_of(agent.learn(30)).arrays
    assert (arrays["messages"][arrays["speaking"]] == 0).mean() < 0.4
