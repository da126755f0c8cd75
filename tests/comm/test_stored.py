"""Teams that were saved in format 1 play as they did, and train on."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from metarl_agents import load
from metarl_agents.registry import shipped_agents
from metarl_envs import switch_riddle_v0

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", ["rial-switch-3", "rial-switch-4", "dial-switch-4"])
def test_a_shipped_team_earns_its_recorded_score_and_is_of_the_search_preset(name):
    agent = load(name)
    recorded = json.loads((shipped_agents()[name] / "summary.json").read_text())["scores"]
    found = agent.summary()
    assert found["score"] == pytest.approx(recorded["score"], abs=1e-4)  # near ties vary by CPU
    assert found["scrambled_return"] < 0.75 * found["greedy_return"]
    env = switch_riddle_v0.parallel_env(num_agents=int(name[-1]))
    assert agent.config == type(agent.config).for_env(env, "search")


@pytest.mark.parametrize("name", ["rial-reference-v1", "dial-bits-v1"])
def test_an_old_team_gives_the_actions_that_it_gave_and_trains_on(name):
    agent, expected = (
        load(FIXTURES / name),
        json.loads((FIXTURES / "actions.json").read_text())[name],
    )
    env, team, played = agent.trainer.source.env, agent.team(), []
    for seed in range(30):
        observations, _ = env.reset(seed=seed)
        team.reset()
        while env.agents:
            played += (actions := team.act(observations)).values()
            observations, *_ = env.step(actions)
    assert "".join(map(str, played)) == expected
    assert len(set(played)) > 2
    assert np.isfinite(agent.learn(2).metrics[-1]["loss"])


def test_an_old_optimisers_moments_go_to_their_own_weights():
    """Each weight is put in as its own moment, in the order that the flat rows had."""
    trainer = load(FIXTURES / "rial-reference-v1").trainer
    old = load_file(FIXTURES / "rial-reference-v1" / "checkpoint.safetensors")
    old = {
        k: v for k, v in old.items() if k.startswith(("team.", "online.", "target.", "optimizer."))
    }
    layers = ["embedding", "observation", "gru0.input", "gru0.hidden", "gru1.input", "gru1.hidden"]
    layers += ["head", "output", "observation_norm", "head_norm"]
    parts = [old[f"online.{layer}.{part}"] for layer in layers for part in ("weight", "bias")]
    old["optimizer.velocity"] = torch.cat([part.flatten(1) for part in parts], 1)
    new = trainer.state_from_format_1(old)
    for name, _ in trainer.network.named_parameters():
        assert torch.equal(new[f"optimizer.{name}.momentum_buffer"], new[f"online.{name}"])
