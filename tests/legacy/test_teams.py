"""Teams that were saved in formats 1 and 2 play as they did, and train on."""

import json
from pathlib import Path

import numpy as np
import pytest
from torch import nn

from metarl_agents import DIAL, load
from metarl_agents.legacy.teams import REMOVED
from metarl_agents.registry import shipped_agents
from metarl_envs import lewis_v0

FIXTURES = Path(__file__).parent / "fixtures" / "teams"
ACTIONS = json.loads((FIXTURES / "actions.json").read_text())
"""What each folder's team played in the release that wrote it."""


def actions_of(agent):
    env, team, played = agent.source.env, agent.team(), []
    for seed in range(30):
        observations, _ = env.reset(seed=seed)
        team.reset()
        while env.agents:
            played += (actions := team.act(observations)).values()
            observations, *_ = env.step(actions)
    return "".join(map(str, played))


@pytest.mark.parametrize("name", ["rial-switch-3", "rial-switch-4", "dial-switch-4"])
def test_a_shipped_team_earns_its_recorded_score(name):
    agent = load(name)
    recorded = json.loads((shipped_agents()[name] / "summary.json").read_text())["scores"]
    scores = agent.summary()
    assert scores["score"] == pytest.approx(recorded["score"], abs=1e-4)  # near ties vary by CPU
    assert scores["scrambled_return"] < 0.75 * scores["greedy_return"]
    assert agent.config.selection == "search"
    assert np.isfinite(agent.learn(1).metrics[-1]["loss"])


@pytest.mark.parametrize("name", ACTIONS)
def test_an_old_team_gives_the_actions_that_it_gave_and_trains_on(name, tmp_path):
    def modules():
        return {"encoder": nn.Sequential(nn.Linear(7, 4), nn.Tanh())} if "-encoder" in name else {}

    agent = load(FIXTURES / name, **modules())
    assert actions_of(agent) == ACTIONS[name]
    assert len(set(ACTIONS[name])) > 2
    agent.save(tmp_path)
    again = load(tmp_path, **modules())
    assert actions_of(again) == ACTIONS[name]
    assert again.learn(2).metrics[-1] == agent.learn(2).metrics[-1]


def test_every_setting_that_is_gone_has_its_upgrade_step():
    for name in ("rial-default-v2", "dial-digits-v2"):
        stored = json.loads((FIXTURES / name / "config.json").read_text())["settings"]
        assert stored.keys() - vars(load(FIXTURES / name).config).keys() <= REMOVED.keys()
    with pytest.raises(ValueError, match="no longer has the setting tryouts: it is now restarts"):
        DIAL(lewis_v0.parallel_env(), tryouts=3)
