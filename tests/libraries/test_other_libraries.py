"""TorchRL, Tianshou and Minari, and the snippets of docs/libraries.md."""

import gymnasium as gym
import numpy as np
import pytest

from metarl_envs import DISTRIBUTIONS

pytestmark = pytest.mark.libraries
IDS = [name for name, kind in DISTRIBUTIONS.items() if ".mujoco" not in kind.__module__]

MDP = "metarl/TabularMDP-v0"


@pytest.mark.parametrize("form", ["single", "vector"])
def test_torchrl_improves_on_an_mdp(example, form):
    first, last = example("torchrl_ppo")(form)
    assert last > first + 3


def test_torchrl_learns_not_to_tell_too_early(example):
    first, last = example("torchrl_ppo")("riddle")
    assert first < -0.7
    assert last > -0.2


@pytest.mark.parametrize("env_id", IDS)
def test_torchrl_sees_whole_trials_in_single_and_vector_envs(env_id):
    from torchrl.envs import GymWrapper, check_env_specs

    keywords = {"trial_episodes": 2} | ({} if "Bandit" in env_id else {"horizon": 2})
    length = 2 if "Bandit" in env_id else 4
    vector = gym.make_vec(env_id, 3, autoreset_mode="SameStep", **keywords)
    for env in map(GymWrapper, (gym.make(env_id, **keywords), vector)):
        env.set_seed(0)
        check_env_specs(env)
        steps = env.rollout(3 * length, break_when_any_done=False)
        ends = np.arange(3 * length) % length == length - 1
        assert (steps["next", "terminated"][..., 0].numpy() == ends).all()
        assert steps["next", "observation"][..., ends, -1].all()  # the final one, not the reset's
        assert not steps["observation"][..., ::length, -2:].any()


def test_tianshou_nears_an_mdps_optimum(example):
    from metarl_envs.exact import optimal_values

    optimum = optimal_values(gym.make(MDP).unwrapped.sample_tasks(1, seed=0), 10)[0]
    assert example("tianshou_dqn")("single") > 0.9 * optimum


def test_tianshou_learns_to_tell_late_through_the_aec_api(example):
    assert example("tianshou_dqn")("aec") > 0.1  # random play gets about -0.9, silence 0


@pytest.mark.filterwarnings("ignore:.*is set to None")
def test_minari_recovers_an_env_that_replays_its_dataset(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    example("minari_dataset")()
    assert "20 trials, 600 steps; the replay matches" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:.*is set to None")
def test_the_snippets_in_the_docs_run(snippets):
    assert len(snippets) == 6
    del snippets["RLlib"]
    for heading, code in snippets.items():
        exec(compile(code, heading, "exec"), {})
