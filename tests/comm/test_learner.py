"""State, scores and subclasses."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper
from torch import nn

from metarl_agents import DIAL, evaluate, load
from metarl_agents.runs.state import take_apart
from metarl_envs import lewis_v0, switch_riddle_v0

RIDDLE = switch_riddle_v0.parallel_env
SMALL = {"width": 8, "batch_size": 8, "iterations": 12, "score_every": 4, "score_games": 16}


def state(agent):
    values, arrays = take_apart(agent.state_dict())
    return values, {name: array.tolist() for name, array in arrays.items()}


class Changed(BaseParallelWrapper):
    def __init__(self, env, reward=lambda paid: paid, observation=lambda seen: seen):
        super().__init__(env)
        self.reward, self.observation = reward, observation

    def step(self, actions):
        seen, paid, *rest = self.env.step(actions)
        seen = {agent: self.observation(value) for agent, value in seen.items()}
        return seen, {agent: self.reward(value) for agent, value in paid.items()}, *rest


@pytest.mark.parametrize(
    "settings",
    [
        {"restarts": 4, "iterations": None, "env_steps": 2_000},
        {"preset": "search", "restarts": 3},
        {"preset": "reference", "target_every": 5},
    ],
    ids=["default", "search", "reference"],
)
def test_resuming_is_bit_identical(learner, settings, tmp_path):
    whole, agent = (learner(RIDDLE(), **SMALL | settings) for _ in range(2))
    for epochs in (0, 4, 3, 5):
        agent.learn(epochs).summary()
        agent.save(tmp_path)
        agent = load(tmp_path)
    assert list(agent.metrics) == list(whole.learn(12).metrics)
    assert state(agent) == state(whole)


def test_only_the_seed_decides_a_run(learner):
    def rows(seed):
        return list(learner(RIDDLE(), seed=seed, **SMALL).learn(3).metrics)

    before, first = torch.get_rng_state(), rows(0)
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert rows(0) == first != rows(1)


def test_the_target_network_sets_the_targets_does_not_play_and_is_renewed_on_schedule(learner):
    agent, raised = (learner(RIDDLE(), target_every=3, **SMALL) for _ in range(2))
    raised.target.members[0].output.bias.add_(100)
    (before,), (after,) = agent.learn(1).metrics, raised.learn(1).metrics
    assert after["training_return"] == before["training_return"]
    assert after["loss"] > 10 * abs(before["loss"])
    assert raised.learn(1).target.members[0].output.bias.min() == 100
    assert torch.equal(
        *(n.members[0].output.bias for n in (raised.learn(1).target, raised.network))
    )


@pytest.mark.parametrize("selection", ["best", "last"])
def test_the_team_is_the_best_scored_or_the_last(learner, selection):
    agent = learner(RIDDLE(), selection=selection, **SMALL | {"score_every": 1, "score_games": 64})
    for tell_bias in (-100, 100):  # never telling earns 0, and telling at once -1
        agent.network.members[0].output.bias.data[1] = tell_bias
        agent.learn(1)
    assert [row["greedy_return"] for row in agent.metrics] == [0, -1]
    assert agent.summary()["score"] == pytest.approx(0 if selection == "best" else -729 / 540)


def test_a_score_counts_from_uniform_play(learner):
    summary = learner(lewis_v0.parallel_env(num_objects=4), mute=True, **SMALL).summary()
    assert summary["share_of_optimum"] == 1 / 4
    assert summary["score"] == pytest.approx(0, abs=0.02)


def test_a_slim_copy_holds_the_team_and_trains_on(learner, tmp_path):
    agent = learner(RIDDLE(), target_every=5, **SMALL).learn(6)
    agent.save(tmp_path, slim=True)
    slim = load(tmp_path)
    assert slim.summary() == agent.summary()
    assert torch.equal(slim.target.members[0].head.weight, agent.best.members[0].head.weight)
    assert np.isfinite(slim.learn(1).metrics[-1]["loss"])


@pytest.mark.parametrize(
    ("role", "change", "message"),
    [
        (
            "team",
            {"members.0.head.bias": torch.zeros(3)},
            r"team.members.0.head.bias must be .*\(8,\)",
        ),
        ("target", {"members.0.head.bias": None}, "target.members.0.head.bias must be"),
        ("online", {"members.0.head.bias": torch.full((8,), torch.nan)}, "must be finite"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(role, change, message):
    agent, other = (DIAL(RIDDLE(), seed=seed, target_every=5, **SMALL) for seed in (0, 1))
    before, bad = state(agent), other.state_dict()
    bad[role] |= change
    with pytest.raises(ValueError, match=message):
        agent.load_state_dict(bad)
    assert state(agent) == before


def test_a_wrapper_takes_effect(learner):
    agent = learner(Changed(RIDDLE(), reward=lambda paid: 100 + paid), **SMALL).learn(1)
    assert agent.metrics[0]["training_return"] >= 99
    assert agent.summary()["ci95_high"] >= agent.summary()["greedy_return"] >= 99


def test_a_non_finite_loss_leaves_the_last_good_state(learner):
    added = [0.0]
    agent = learner(Changed(RIDDLE(), reward=lambda paid: paid + added[0]), **SMALL)
    before, added[0] = state(agent), np.inf
    with pytest.raises((FloatingPointError, ValueError), match="finite"):
        agent.learn(1)
    assert state(agent) == before


def test_dial_refuses_a_wrapper_that_hides_the_switch():
    with pytest.raises(ValueError, match=r"where each message shows|hears"):
        DIAL(Changed(RIDDLE(), observation=lambda seen: seen * seen[0] * [1, 0, 0]))


def test_a_riddle_too_large_to_enumerate_is_scored_with_an_interval(learner):
    agent = learner(RIDDLE(num_agents=6, self_knowledge=True), **SMALL)
    assert agent.summary().keys() >= {"ci95_low", "ci95_high", "score"}


@pytest.mark.parametrize("share", [True, False])
def test_a_step_in_which_nobody_takes_part_is_passed_over(learner, relay, share):
    # Both observations start with 0 unless the first door pays or the scout says 0.
    settings = {"turn": 0, "batch_size": 1, "share_parameters": share}
    channel = {"num_messages": {"scout": 3}, "hears": {"runner": {"scout": 0}}}
    losses = [row["loss"] for row in learner(relay, **SMALL | settings | channel).learn().metrics]
    assert np.isfinite(losses).all()
    assert max(losses) > 0


def test_a_loss_of_ones_own_is_what_is_lowered(learner):
    class Still(learner):
        def loss(self, batch):
            return 0 * super().loss(batch)

    agent = Still(RIDDLE(), **SMALL)
    before = agent.network.members[0].head.weight.clone()
    assert agent.learn(2).metrics[-1]["loss"] == 0
    assert torch.equal(agent.network.members[0].head.weight, before)


def test_a_message_unit_of_ones_own_is_what_listeners_get():
    class Stuck(DIAL):
        def message_unit(self, logits):
            return 0 * logits.softmax(-1) + torch.eye(4)[2]

    env = lewis_v0.parallel_env(num_objects=4, num_messages=4)
    rows = Stuck(env, iterations=60, width=16, batch_size=64).learn().metrics
    assert np.mean([row["training_return"] for row in rows][-20:]) < 0.3


def test_a_variant_with_a_module_and_a_loss_trains_resumes_loads_and_is_scored(learner, tmp_path):
    class Predicting(learner):
        @dataclass(frozen=True)
        class Config(learner.Config):
            weight: float = 1.0

        def extra_modules(self):
            return {"head": nn.Linear(self.state_size, 1)}

        def extra_loss(self, batch):
            assert batch.states.shape[:3] == batch.observations.shape[:3] == batch.alive.shape
            assert batch.actions.shape == batch.rewards.shape == batch.alive.shape
            errors = self.extras["head"](batch.states)[..., 0] - batch.rewards
            return self.config.weight * errors[batch.alive].square().mean()

    def make(**settings):
        return Predicting(RIDDLE(), **SMALL | {"iterations": 32, "restarts": 2} | settings)

    whole, without = make().learn(5), make(weight=0.0).learn(5)
    assert not torch.equal(whole.extras["head"].weight, without.extras["head"].weight)
    assert not torch.equal(*(a.network.members[0].cells[0].weight_ih for a in (whole, without)))
    make().learn(3, out=tmp_path)
    loaded = load(tmp_path, algorithm=Predicting).learn(2)
    assert state(loaded) == state(whole)
    assert evaluate(loaded, "switch-3-v0").mean == pytest.approx(whole.summary()["greedy_return"])
