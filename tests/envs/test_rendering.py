import gymnasium as gym
import numpy as np
import pytest

from metarl_envs import switch_riddle_v0


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_frames_follow_the_episode_and_match_between_forms(env_id, mode):
    env, envs = gym.make(env_id, render_mode=mode), gym.make_vec(env_id, 1, render_mode=mode)
    env.reset(seed=0)
    envs.reset(seed=0)
    before, actions = env.render(), envs.action_space.sample()
    env.step(actions[0])
    envs.step(actions)
    assert not np.array_equal(before, env.render())
    np.testing.assert_array_equal(envs.render()[0], env.render())
    if mode == "rgb_array":
        assert (before.shape, before.dtype) == ((400, 640, 3), np.uint8)


def test_human_mode_prints_each_step(capsys):
    env = gym.make("metarl/GridWorld-v0", size=2, render_mode="human")
    env.reset(options={"task": next(t for t in env.sample_tasks(20) if t.rewards_mean[1, 0])})
    env.step(2)
    assert capsys.readouterr().out == "GridWorld, step 0\nA G\n. .\nGridWorld, step 1\n. *\n. .\n"


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
@pytest.mark.parametrize("arguments", [{}, {"num_agents": 64, "message_bits": 0}])
def test_the_riddle_shows_how_a_game_ended(mode, arguments):
    env = switch_riddle_v0.parallel_env(render_mode=mode, **arguments)
    games = switch_riddle_v0.vector_env(1, render_mode=mode, **arguments)
    env.reset(seed=0)
    games.reset(seed=0)
    morning = env.render()
    env.step(dict.fromkeys(env.agents, 1))
    games.step(np.ones(games.action_space.shape, int))
    assert not np.array_equal(morning, env.render())
    np.testing.assert_array_equal(games.render()[0], env.render())
    if mode == "ansi":
        assert env.render().endswith("tells, but not all have been in the room: -1")
