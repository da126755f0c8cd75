"""`SB3Agent` must feed a model exactly what the env that it was trained on would."""

from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
import torch

pytest.importorskip("sb3_contrib", reason="needs the sb3 extra")

from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from metarl_agents import evaluate
from metarl_agents.benchmark import SUITES, AgentError
from metarl_agents.interface import Spec, Step
from metarl_agents.sb3 import SB3Agent
from metarl_envs import SwitchRules, switch_riddle_v0
from metarl_envs.exact import policy_values
from metarl_envs.sb3 import BatchedVecEnv

MDP = "metarl/TabularMDP-v0"


def erratic(kind, envs):
    """An untrained model with weights so large that each input, and its memory, sways it."""
    recurrent = kind is RecurrentPPO
    sizes = {"net_arch": [16]} | ({"lstm_hidden_size": 8} if recurrent else {})
    small = {"buffer_size": 64} if kind is DQN else {"n_steps": 64}
    model = kind("MlpLstmPolicy" if recurrent else "MlpPolicy", envs, policy_kwargs=sizes, **small)
    rng = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights.normal_(std=0.1 if weights.ndim == 1 else 1.0, generator=rng)
    return model


MEMORIES = pytest.mark.parametrize(("kind", "frames"), [(PPO, 1), (PPO, 3), (RecurrentPPO, 1)])


@MEMORIES
@pytest.mark.parametrize("time_feature", [False, True])
@pytest.mark.parametrize("trial_episodes", [None, 3])
@pytest.mark.parametrize("env_id", [MDP, "metarl/Navigation2D-v0"])
def test_it_acts_as_the_model_does_in_its_own_env(
    env_id, trial_episodes, time_feature, kind, frames
):
    common = {"num_envs": 6, "horizon": 4, "autoreset_mode": "SameStep"}
    keywords = {"trial_episodes": trial_episodes, "time_feature": time_feature}
    own = BatchedVecEnv(gym.make_vec(env_id, **common, **keywords, resample_task=False))
    own = VecFrameStack(own, frames)
    bare = gym.make_vec(env_id, **common)
    model = erratic(kind, own)
    spec = Spec(bare.single_observation_space, bare.single_action_space, 4, 3, num_tasks=6)
    player = SB3Agent(model, frames=frames)(spec, np.random.default_rng(0))

    own.seed(0)
    rows, hidden, starts, taken = own.reset(), None, np.ones(6, bool), []
    seen, _ = bare.reset(seed=0)
    for _ in range(12):
        wanted, hidden = model.predict(rows, hidden, starts, deterministic=True)
        taken.append(player.act(seen))
        np.testing.assert_array_equal(taken[-1], wanted)
        rows, _, starts, _ = own.step(wanted)
        before, (seen, rewards, ended, _, info) = seen, bare.step(wanted)
        player.observe(Step(before, wanted, rewards, info.get("final_obs", seen), ended))
    assert len(np.unique(taken)) > 1


@MEMORIES
@pytest.mark.parametrize("self_knowledge", [False, True])
def test_a_team_plays_as_the_model_does_in_the_batched_riddle(kind, frames, self_knowledge):
    envs = BatchedVecEnv(switch_riddle_v0.vector_env(50, self_knowledge=self_knowledge))
    size, envs = envs.observation_space.shape[0], VecFrameStack(envs, frames)
    model = erratic(kind, envs)
    with torch.no_grad():  # nobody tells, so every game lasts six days
        model.policy.action_net.bias[1::2] -= 100
    team = SB3Agent(model, frames=frames).strategy(SwitchRules())
    memories = [team.start(prisoner)[np.zeros(50, int)] for prisoner in range(3)]
    envs.seed(0)
    rows, hidden, starts, taken = envs.reset(), None, np.ones(150, bool), set()
    for _ in range(6):
        wanted, hidden = model.predict(rows, hidden, starts, deterministic=True)
        for prisoner in range(3):
            order = np.random.default_rng(prisoner).permutation(50)
            sights = rows[prisoner::3, -size:][:, :3]
            actions, memory = team.respond(prisoner, memories[prisoner][order], sights[order])
            np.testing.assert_array_equal(actions, wanted[prisoner::3][order])
            memories[prisoner] = memory[order.argsort()]
        rows, _, starts, _ = envs.step(wanted)
        taken.update(wanted)
    assert taken == {0, 2}


def test_a_model_that_tells_on_the_last_day_scores_351_of_729():
    envs = BatchedVecEnv(switch_riddle_v0.vector_env(2, self_knowledge=True))
    model = PPO("MlpPolicy", envs, n_steps=32, policy_kwargs={"net_arch": []})
    layer = model.policy.action_net
    with torch.no_grad():  # the logit of telling is positive once 5/6 of the days have gone
        layer.weight.zero_()
        layer.weight[1, -2], layer.bias[1] = 1.0, -0.75
    assert evaluate(SB3Agent(model), "switch-3-v0").exact == Fraction(351, 729)


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_evaluate_agrees_with_the_exact_value_of_the_models_policy(kind):
    model = erratic(kind, gym.make(MDP))
    result = evaluate(SB3Agent(model), "mdp-10-v0", num_tasks=200)
    actions, _ = model.predict(np.eye(10, dtype=np.float32), deterministic=True)
    values = 10 * policy_values(SUITES["mdp-10-v0"].tasks("test")[:200], np.eye(5)[actions], 10)
    assert result.agent == kind.__name__
    assert np.corrcoef(result.totals, values)[0, 1] > 0.85
    assert abs(result.mean - values.mean()) < 3


@pytest.mark.parametrize(("inner", "outer"), [(1, 1), (2, 1), (1, 2)])
def test_observation_statistics_apply_inside_or_outside_a_frame_stack(inner, outer):
    bare = gym.make_vec(MDP, 20, autoreset_mode="SameStep")
    normalizer = VecNormalize(VecFrameStack(BatchedVecEnv(gym.make_vec(MDP, 20)), inner), False)
    normalizer.obs_rms.mean[:], normalizer.obs_rms.var[:] = np.linspace(0, 0.2, 10 * inner), 0.1
    own = VecFrameStack(normalizer, outer)
    model = erratic(PPO, own)
    spec = Spec(bare.single_observation_space, bare.single_action_space, 10, 1, num_tasks=20)
    player = SB3Agent(model, frames=inner * outer)(spec, None)
    own.seed(0)
    rows, (seen, _) = own.reset(), bare.reset(seed=0)
    for _ in range(5):
        wanted, _ = model.predict(rows, deterministic=True)
        np.testing.assert_array_equal(player.act(seen), wanted)
        rows, (seen, rewards, ended, _, _) = own.step(wanted)[0], bare.step(wanted)
        player.observe(Step(None, wanted, rewards, seen, ended))


def test_a_model_of_another_env_is_refused_with_both_spaces():
    agent = SB3Agent(erratic(PPO, gym.make(MDP)))
    with pytest.raises(AgentError, match=r"shape \(10,\).*sizes \[1, 2, 8, 9\]"):
        evaluate(agent, "bandit-k5-n10-v0", num_tasks=2)
    with pytest.raises(ValueError, match=r"Discrete\(5\).*Discrete\(4\)"):
        evaluate(agent, "switch-3-v0")
    with pytest.raises(TypeError, match=r"PPO\.load"):
        SB3Agent("model.zip")
