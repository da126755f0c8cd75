"""A trained team, its settings, and what it refuses."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from torch import nn

from metarl_agents import IPPO, MAPPO, CommNet, DialPPO, evaluate, load, measures
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import play_games
from metarl_envs import attributes_v0, levers_v0, lewis_v0, switch_riddle_v0, traffic_junction_v0

TINY = {"batch_size": 4, "width": 8, "score_games": 4, "iterations": 2}


@pytest.mark.parametrize("game", [switch_riddle_v0, traffic_junction_v0])
def test_a_team_plays_through_pettingzoo_as_it_does_in_a_batch(learner, game, play):
    agent = learner(game.parallel_env(), **TINY)
    with torch.no_grad():  # so that choices, gates too, depend on the history
        agent.network.output.weight.mul_(200)
    team, env = pickle.loads(pickle.dumps(agent.team())), BaseParallelWrapper(game.parallel_env())
    together = play_games(team, Games(env, 6), np.random.default_rng(0)).returns
    seeds = np.random.default_rng(0).integers(2**31, size=6).tolist()
    assert [play(team, env, seed) for seed in seeds] == pytest.approx(together)


def test_the_exact_value_is_the_mean_of_sampled_games():
    env = switch_riddle_v0.parallel_env()
    team = DialPPO(env, **TINY).learn().team()
    sampled = measures.returns(team, env, 20_000).mean()
    assert float(env.exact_value(team)) == pytest.approx(sampled, abs=0.03)


def test_seats_tell_anonymous_agents_nothing():
    agent = CommNet(levers_v0.parallel_env(pool=5), **TINY)
    seen = dict(zip(agent.layout.agents, np.eye(5, dtype=np.float32), strict=True))
    moved = dict(zip(reversed(seen), seen.values(), strict=True))
    first, second = (list(agent.team().act(each).values()) for each in (seen, moved))
    assert first == second[::-1]


def test_symbols_are_measured_and_scored_on_a_suite(learner):
    env = attributes_v0.parallel_env()
    agent = learner(env, **TINY).learn()
    assert "sender_0" in str(measures.measure(agent.team(), env, games=50))
    assert 0 <= evaluate(agent, "attributes-v0").mean <= 1


def test_agents_who_pass_vectors_are_not_mixed_with_another_team(swap):
    teams = [CommNet(swap(), seed=seed, **TINY).team() for seed in (0, 1)]
    with pytest.raises(TypeError, match="act apart"):
        measures.cross_play(teams, swap())


def test_a_loaded_team_trains_on_as_if_it_had_not_paused(learner, tmp_path):
    agent = learner(lewis_v0.parallel_env(), batch_size=8, width=8, iterations=9).learn(3)
    agent.save(tmp_path / "run")
    assert load(tmp_path / "run").learn(2).metrics[-1] == agent.learn(2).metrics[-1]


def test_mappo_opens_without_the_env_whose_state_it_saw(swap, play, tmp_path):
    class Stated(swap):
        state_space = spaces.Discrete(7)

        def state(self):
            return 2

    agent = MAPPO(Stated(), **TINY).learn(out=tmp_path)
    assert play(load(tmp_path).team(), swap()) == play(agent.team(), swap())


def test_no_result_depends_on_torchs_defaults(learner, play):
    def result():
        agent = learner(env := switch_riddle_v0.parallel_env(), **TINY).learn()
        return list(agent.metrics), agent.summary(), play(agent.team(), env)

    expected = result()
    torch.set_default_device("meta")
    torch.set_default_dtype(torch.float64)
    try:
        assert result() == expected
    finally:
        torch.set_default_device(None)
        torch.set_default_dtype(torch.float32)


def test_games_may_be_played_in_groups_of_unequal_length(learner):
    env = BaseParallelWrapper(switch_riddle_v0.parallel_env())
    agent = learner(env, lanes=2, **TINY | {"batch_size": 7}).learn()
    assert all(np.isfinite(row["loss"]) for row in agent.metrics)


def test_settings_are_few_and_change_little_with_one_more_step_or_agent(learner):
    def settings(**sizes):
        return dataclasses.asdict(learner.Config.for_env(switch_riddle_v0.parallel_env(**sizes)))

    assert len(settings()) <= 32
    for days in (5, 12, 64):
        before = settings(num_agents=4, max_cycles=days)
        for after in (
            settings(num_agents=5, max_cycles=days),
            settings(num_agents=4, max_cycles=days + 1),
        ):
            for name in (name for name in before if before[name] != after[name]):
                assert after[name] == pytest.approx(before[name], rel=0.35), name


class Summing(nn.Module):
    def forward(self, states, present):
        return states.sum(1)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (IPPO, {"mute": True}, "nothing to mute"),
        (IPPO, {"selection": "search"}, "search"),
        (IPPO, {"link": Summing()}, "link"),
        (IPPO, {"encoder": nn.Linear(5, 4)}, r"from \(rows, 2\)"),
        (IPPO, {"own_reward": 2}, "own_reward"),
        (DialPPO, {"num_messages": 2}, "DialPPO must know where"),
        (MAPPO, {"critic_inputs": 9}, "the env's state has 4"),
        (CommNet, {"link": Summing()}, r"shaped as states, \(4, 2, 8\)"),
        (CommNet, {"link": "mean"}, "link must be an nn.Module"),
    ],
)
def test_what_cannot_be_served_is_told_why(swap, kind, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(swap(), **TINY | settings).learn()
