import numpy as np
import pytest

from metarl_envs import switch_riddle_v0
from metarl_envs.adapters.game_registry import GAMES

pytestmark = pytest.mark.libraries


@pytest.fixture
def copies():
    from metarl_envs.supersuit import SuperSuitVecEnv

    return SuperSuitVecEnv


def visitors(envs, seed=None):
    """(copies, days) while nobody tells."""
    if seed is not None:
        envs.seed(seed)
    days = [envs.reset()] + [envs.step(np.zeros(envs.num_envs, int))[0] for _ in range(29)]
    return np.array(days)[..., 0].reshape(30, -1, 3).argmax(axis=-1).T


def test_ppo_beats_last_day(example):
    assert example("sb3_riddle")("supersuit", steps=300_000) > 351 / 729


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("used", [False, True])
def test_eight_copies_have_different_visitors(copies, used, seed):
    env = switch_riddle_v0.parallel_env()
    if used:
        env.reset(seed=0)
    assert len(np.unique(visitors(copies(env, 8), seed), axis=0)) == 8


@pytest.mark.parametrize("used", [False, True])
def test_eight_of_supersuits_own_copies_have_different_visitors(used):
    import supersuit

    env = switch_riddle_v0.parallel_env()
    if used:
        env.reset(seed=0)
    lanes = supersuit.pettingzoo_env_to_vec_env_v1(env)
    envs = supersuit.concat_vec_envs_v1(lanes, 8, base_class="stable_baselines3")
    assert len(np.unique(visitors(envs), axis=0)) == 8


@pytest.mark.parametrize("name", ["TrafficJunction", "PredatorPrey", "Levers", "TinyHanabi"])
def test_ppo_trains_on_a_game_whose_agents_have_the_same_spaces(copies, name):
    check_training(copies(GAMES[f"metarl/{name}-v0"](), 2))


def test_ppo_trains_on_attributes_once_the_observations_are_padded(copies):
    import supersuit

    check_training(copies(supersuit.pad_observations_v0(GAMES["metarl/Attributes-v0"]()), 2))


def check_training(envs):
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    after = model.learn(1).policy.parameters_to_vector()
    assert model.rollout_buffer.rewards.any()
    assert np.isfinite(after).all()
    assert (after != before).any()


def test_ppos_seed_makes_training_repeatable(copies):
    from stable_baselines3 import PPO

    def weights(seed):
        envs = copies(switch_riddle_v0.parallel_env(), 4)
        model = PPO("MlpPolicy", envs, n_steps=16, n_epochs=1, seed=seed).learn(400)
        return model.policy.parameters_to_vector().tolist()

    assert weights(0) == weights(0) != weights(1)


def test_maskable_ppo_runs_without_masks_and_says_that_there_are_none(copies):
    from sb3_contrib import MaskablePPO

    model = MaskablePPO("MlpPolicy", copies(switch_riddle_v0.parallel_env(), 4), n_steps=16, seed=0)
    with pytest.raises(ValueError, match="does not support action masking"):
        model.learn(192)
    assert model.learn(192, use_masking=False).num_timesteps == 192


def test_the_end_of_a_game_is_not_a_time_limit(copies):
    envs = copies(switch_riddle_v0.parallel_env(render_mode="rgb_array"), 2)
    envs.reset()
    assert envs.render().ndim == 3
    _, rewards, dones, infos = envs.step(np.array([1, 1, 1, 0, 0, 0]))
    assert rewards.tolist() == [-1] * 3 + [0] * 3
    assert dones.tolist() == [True] * 3 + [False] * 3
    assert [set(info) for info in infos] == [{"terminal_observation"}] * 3 + [set()] * 3


WRAPPERS = {
    "agent_indicator_v0": ((), lambda row: [*row, 1, 0, 0]),
    "dtype_v0": ((np.float64,), list),
    "flatten_v0": ((), list),
    "frame_stack_v1": ((2,), lambda row: [0, 0, 0, *row]),
    "normalize_obs_v0": ((-1, 1), lambda row: list(2 * row - 1)),
    "pad_observations_v0": ((), list),
    "reshape_v0": (((3, 1),), lambda row: [[x] for x in row]),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_an_observation_wrapper_shows_the_same_game(name):
    import supersuit

    arguments, expected = WRAPPERS[name]
    bare = switch_riddle_v0.parallel_env()
    env = getattr(supersuit, name)(switch_riddle_v0.parallel_env(), *arguments)
    for seed in range(6):
        first, plain = (each.reset(seed=seed)[0]["prisoner_0"] for each in (env, bare))
        assert first.tolist() == expected(plain)
        for day in range(6):
            actions = dict.fromkeys(bare.agents, 3 if day == 5 else 2)
            observations, rewards, *_ = env.step(actions)
            assert rewards == bare.step(actions)[1]
            assert all(row in env.observation_space(who) for who, row in observations.items())
        assert not env.agents
