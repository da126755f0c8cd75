"""`metarl watch` writes what the agent did."""

import gymnasium as gym
import pytest
from PIL import Image

from metarl_agents import RL2
from metarl_agents.cli import main


@pytest.mark.parametrize(
    ("words", "frames"),
    [("rl2-varibad-grid --episodes 2", 2 * 16), ("maml-tabular-mdp --episodes 1", 11)],
)
def test_a_trial_has_a_frame_for_each_reset_and_step(words, frames, tmp_path):
    assert not main(["watch", *words.split(), "--fps", "10", "--out", str(tmp_path / "a.gif")])
    with Image.open(tmp_path / "a.gif") as gif:  # equal frames are joined into a longer one
        assert sum(gif.seek(n) or gif.info["duration"] for n in range(gif.n_frames)) == 100 * frames


def test_a_game_is_shown_with_its_return(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert not main(["watch", "dial-switch-4", "--episodes", "2"])
    assert "22 frames; returns 1, 0" in capsys.readouterr().out
    with Image.open("dial-switch-4.gif") as gif:
        assert gif.n_frames > 8


def test_what_cannot_be_shown_is_named(tmp_path, capsys):
    env = gym.wrappers.ClipReward(gym.make("metarl/BernoulliBandit-v0"), 0, 1)
    RL2(env, tasks=2).save(tmp_path / "run")
    for run, message in [(tmp_path / "run", "name it with --env"), ("random", "not a trained")]:
        assert main(["watch", str(run), "--out", str(tmp_path / "a.gif")]) == 1
        assert message in capsys.readouterr().err
