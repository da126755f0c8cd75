"""Each team learns what silence cannot, on envs as users write them."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from metarl_agents import IPPO, MAPPO, CommNet, DialPPO, IC3Net, TarMAC, load
from metarl_envs import lewis_v0

QUICK = {"batch_size": 16, "width": 16, "score_games": 64, "iterations": 40, "learning_rate": 0.01}


@pytest.mark.parametrize("kind", [IPPO, MAPPO, DialPPO])
def test_symbols_are_learned_and_training_then_stops(kind):
    env = lewis_v0.parallel_env(num_objects=3, num_messages=3)
    agent = kind(env, width=16, batch_size=64, iterations=300).learn()
    summary = agent.summary()
    assert summary["greedy_return"] == 1  # silence earns 1/3
    assert summary["scrambled_return"] < 0.45
    assert agent.iteration < 300


def test_a_muted_team_gets_what_silence_does(learner):
    env = lewis_v0.parallel_env(num_objects=2, num_messages=2)
    agent = learner(env, mute=True, **QUICK | {"iterations": 20}).learn()
    assert agent.summary()["greedy_return"] == 0.5


@pytest.mark.parametrize("kind", [CommNet, IC3Net, TarMAC])
def test_vectors_are_learned_on_a_game_without_a_channel(kind, swap, play):
    agent = kind(swap(), **QUICK).learn()
    summary = agent.summary()
    assert summary["greedy_return"] == 2  # silence earns 1
    assert summary["scrambled_return"] < 1.4
    assert [play(agent.team(), swap(), seed) for seed in range(6)] == [2] * 6


def test_scrambling_leaves_an_agent_what_it_knows_itself(swap):
    class Own(swap):
        def paid(self, agent, action):
            return float(action == self.bits[agent])

    class Loud(nn.Module):
        def forward(self, states, present):
            return 10 * states

    summary = CommNet(Own(), link=Loud(), **QUICK).learn().summary()
    assert summary["scrambled_return"] == summary["greedy_return"] == 2


@pytest.mark.parametrize("mixed", [False, True])
def test_box_actions_are_learned_within_their_bounds(learner, swap, play, mixed):
    class Aim(swap):
        max_cycles = 1

        def action_space(self, agent):
            return spaces.Discrete(2) if mixed and agent == "b" else spaces.Box(10, 20, (2,))

        def paid(self, agent, action):
            if np.ndim(action) == 0:
                return float(action == self.bits[agent])
            return float(1 - abs(action[1] - 12 - 6 * self.bits[agent]) / 3)

    agent = learner(Aim(), **QUICK).learn()
    assert agent.summary()["greedy_return"] > 0.75  # without looking, 0 or 0.25
    assert np.mean([play(agent.team(), Aim(), seed) for seed in range(8)]) > 0.75


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e6)])
def test_rewards_of_any_scale_and_offset_are_learned(swap, scale, offset):
    class Paid(swap):
        def paid(self, agent, action):
            return scale * super().paid(agent, action) + offset

    earned = CommNet(Paid(), **QUICK).learn().summary()["greedy_return"]
    assert (earned - 2 * offset) / scale == pytest.approx(2)


def test_a_masked_action_is_never_played_and_an_empty_mask_waits(learner, swap, play):
    class Masked(swap):
        def action_space(self, agent):
            return spaces.MultiDiscrete([3])

        def info(self, agent):
            moves = agent == "ab"[self.time % 2]
            return {"action_mask": moves * np.int8([0, *np.eye(2)[self.bits[agent]]])}

        def paid(self, agent, action):
            assert action[0] == (agent == "ab"[self.time % 2]) * (1 + self.bits[agent])
            return 1.0

    agent = learner(Masked(), **QUICK | {"iterations": 2}).learn()
    assert agent.summary()["scrambled_return"] == play(agent.team(), Masked()) == 2


class Swapping(nn.Module):
    def __init__(self, deaf=False):
        super().__init__()
        self.layer, self.deaf = nn.Linear(16, 16), deaf

    def forward(self, states, present):
        return self.layer(states.flip(1) * (not self.deaf))


@pytest.mark.parametrize("deaf", [False, True])
def test_a_users_link_is_all_that_passes_between_agents(swap, deaf, tmp_path):
    torch.manual_seed(0)
    link = Swapping(deaf)
    before = link.layer.bias.tolist()
    agent = CommNet(swap(), link=link, **QUICK).learn()
    assert (agent.summary()["greedy_return"] == 2) != deaf
    assert link.layer.bias.tolist() != before
    for name, slim in (("whole", False), ("slim", True)):
        agent.save(tmp_path / name, slim=slim)
        assert load(tmp_path / name, swap(), link=Swapping(deaf)).summary() == agent.summary()


@pytest.mark.parametrize("blind", [False, True])
def test_a_users_encoder_is_what_reads_observations(swap, blind):
    torch.manual_seed(0)
    encoder = nn.Linear(2, 8).requires_grad_(False)
    before = encoder.weight.mul_(5 * (not blind)).tolist()
    agent = CommNet(swap(), encoder=encoder, restarts=1, **QUICK).learn()
    assert (agent.summary()["greedy_return"] == 2) != blind
    assert encoder.weight.tolist() == before
