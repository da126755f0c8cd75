"""`SB3Agent` must feed a model exactly what the env that it was trained on would."""

import json
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import (
    FlattenObservation,
    FrameStackObservation,
    NormalizeObservation,
    TimeAwareObservation,
    TransformObservation,
)
from pettingzoo import ParallelEnv

pytest.importorskip("sb3_contrib", reason="needs the sb3 extra")

from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from metarl_agents import evaluate
from metarl_agents.benchmark import SUITES, AgentError, GameSuite, TrialSuite
from metarl_agents.interface import Spec, Step
from metarl_agents.sb3 import SB3Agent
from metarl_envs import SwitchRules, lewis_v0, switch_riddle_v0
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


@pytest.mark.parametrize(("inner", "outer"), [(1, 1), (2, 1), (1, 2), (2, 2)])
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


BANDIT = "metarl/BernoulliBandit-v0"


def reloaded(model, folder, **keywords):
    model.save(folder / "model")
    return type(model).load(folder / "model", **keywords)


def briefly(kind, envs, **settings):
    small = {"buffer_size": 64} if kind is DQN else {"n_steps": 3, "batch_size": 3, "n_epochs": 1}
    sizes = {"net_arch": [8]}
    return kind("MlpPolicy", envs, policy_kwargs=sizes, **{"seed": 0, **small, **settings}).learn(
        12
    )


def totals(model, suite="mdp-10-v0", **keywords):
    return evaluate(SB3Agent(model, **keywords), suite, num_tasks=3).totals.tolist()


@pytest.mark.parametrize(
    ("kind", "env_id"), [(PPO, MDP), (DQN, MDP), (PPO, "metarl/Navigation2D-v0")]
)
def test_a_model_is_scored_with_its_normaliser_or_not_at_all(kind, env_id, tmp_path):
    suite = TrialSuite("mine-v0", env_id, episodes=1, num_tasks=3)
    envs = VecNormalize(BatchedVecEnv(gym.make_vec(env_id, 4)))
    model = briefly(kind, envs)
    assert totals(reloaded(model, tmp_path, env=envs), suite) == totals(model, suite)
    with pytest.raises((AgentError, ValueError), match=r"VecNormalize.*env=envs"):
        totals(reloaded(model, tmp_path), suite)


def test_a_bare_env_does_not_stand_in_for_the_normaliser(tmp_path):
    envs = VecNormalize(BatchedVecEnv(gym.make_vec(MDP, 4)))
    with pytest.raises((AgentError, ValueError), match="VecNormalize"):
        totals(reloaded(briefly(PPO, envs), tmp_path, env=envs.venv))


@pytest.mark.parametrize("kind", [PPO, DQN])
@pytest.mark.parametrize("rewards_only", [False, True])
def test_a_model_that_saw_plain_inputs_needs_no_env(kind, rewards_only, tmp_path):
    envs = VecFrameStack(
        BatchedVecEnv(gym.make_vec(MDP, 4, trial_episodes=2, time_feature=True)), 2
    )
    model = briefly(kind, VecNormalize(envs, norm_obs=False) if rewards_only else envs)
    assert totals(reloaded(model, tmp_path), frames=2) == totals(model)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("make", "suite"),
    [
        (lambda: TimeAwareObservation(gym.make(MDP, max_episode_steps=10)), "mdp-10-v0"),
        (lambda: NormalizeObservation(gym.make(MDP)), "mdp-10-v0"),
        (lambda: TransformObservation(gym.make(MDP), lambda seen: 1 - seen, None), "mdp-10-v0"),
        (lambda: gym.make(MDP, num_states=9, time_feature=True), "mdp-10-v0"),
        (lambda: VecFrameStack(BatchedVecEnv(gym.make_vec(MDP, 4, num_states=5)), 2), "mdp-10-v0"),
        (
            lambda: FlattenObservation(FrameStackObservation(gym.make(BANDIT), 8)),
            "bandit-k5-n10-v0",
        ),
    ],
)
def test_inputs_that_only_have_the_right_size_are_refused(make, suite, saved, tmp_path):
    model = briefly(PPO, make())
    with pytest.raises((AgentError, ValueError), match="was trained"):
        totals(reloaded(model, tmp_path) if saved else model, suite)


def test_a_frame_stack_is_not_taken_for_a_trial_or_for_the_time(tmp_path):
    for frames in (2, 8):
        model = briefly(PPO, VecFrameStack(BatchedVecEnv(gym.make_vec(BANDIT, 4)), frames))
        saved, suite = reloaded(model, tmp_path), "bandit-k5-n10-v0"
        assert totals(saved, suite, frames=frames) == totals(model, suite)
        with pytest.raises((AgentError, ValueError), match="give frames="):
            totals(saved, suite)
        with pytest.raises(ValueError, match=f"stacks {frames} frames, got frames=3"):
            SB3Agent(model, frames=3)


def test_only_models_that_differ_by_seed_have_equal_settings(tmp_path):
    def settings(**changes):
        model = briefly(PPO, gym.make(MDP), learning_rate=lambda left: 1e-3 * left, **changes)
        stated = SB3Agent(model).model_settings()
        assert SB3Agent(reloaded(model, tmp_path)).model_settings() == stated
        return json.dumps({**stated, "seed": None})

    assert settings(seed=1) == settings(seed=2) != settings(seed=1, gamma=0.5)


PICTURE = Box(0, 255, (36, 40, 3), np.uint8)


class Slides(gym.Env):
    """Shows three fixed views, and pays the action."""

    action_space = Box(-1e3, 1e3, (1,))

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)
        self.views = [space.sample() for _ in range(4)]

    def sample_tasks(self, count):
        return self.np_random.random(count)

    def set_task(self, task):
        pass

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = 0
        return self.views[0], {}

    def step(self, action):
        self.shown += 1
        return self.views[self.shown], float(action[0]), self.shown == 3, False, {}


def return_in_its_own_env(model, steps=3):
    envs, total = model.get_env(), 0.0
    rows = envs.reset()
    for _ in range(steps):
        rows, rewards, _, _ = envs.step(model.predict(rows, deterministic=True)[0])
        total += rewards[0]
    return total


@pytest.mark.parametrize(
    ("space", "frames", "wrap"),
    [
        (PICTURE, 1, None),
        (PICTURE, 2, None),
        (Box(0, 255, (1, 36, 40), np.uint8), 3, None),
        (Dict(picture=PICTURE, place=Box(0, 1, (2,))), 2, None),
        (Dict(picture=PICTURE, door=Discrete(3)), 1, None),
        (PICTURE, 2, VecTransposeImage),
    ],
)
def test_pictures_and_dicts_reach_the_model_as_in_its_own_env(space, frames, wrap, tmp_path):
    envs = DummyVecEnv([lambda: Slides(space)])
    envs = wrap(envs) if wrap else envs
    policy = "MultiInputPolicy" if isinstance(space, Dict) else "CnnPolicy"
    model = PPO(policy, VecFrameStack(envs, frames) if frames > 1 else envs, n_steps=64, seed=0)
    suite = TrialSuite("slides-v0", lambda: Slides(space), episodes=2, num_tasks=3)
    expected = pytest.approx([2 * return_in_its_own_env(model)] * 3, rel=1e-4)
    assert totals(model, suite) == expected
    assert totals(reloaded(model, tmp_path), suite, frames=frames) == expected


class SlideGame(ParallelEnv):
    """Both agents see the slides, and each is paid its own action."""

    metadata, render_mode, possible_agents = {}, None, ("a", "b")

    def __init__(self):
        self.slides = {agent: Slides(Box(0, 1, (2,))) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.slides[agent].observation_space

    def action_space(self, agent):
        return Slides.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {a: self.slides[a].reset()[0] for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        steps = [self.slides[agent].step(actions[agent]) for agent in self.agents]
        answer = [dict(zip(self.agents, part, strict=True)) for part in zip(*steps, strict=True)]
        self.agents = [] if steps[0][2] else self.agents
        return tuple(answer)


def test_a_model_plays_every_member_of_a_users_game():
    model = erratic(PPO, VecFrameStack(DummyVecEnv([lambda: Slides(Box(0, 1, (2,)))]), 2))
    result = evaluate(SB3Agent(model), GameSuite("slides-v0", SlideGame, num_tasks=3))
    assert result.mean == pytest.approx(return_in_its_own_env(model), rel=1e-4)


def test_a_model_plays_a_game_of_ours_as_in_its_batched_env():
    envs = BatchedVecEnv(lewis_v0.vector_env(4000))
    model = erratic(PPO, envs)
    envs.seed(0)
    rows, _, _, _ = envs.step(model.predict(envs.reset(), deterministic=True)[0])
    rewards = envs.step(model.predict(rows, deterministic=True)[0])[1]
    assert evaluate(SB3Agent(model), "lewis-8-v0").exact == pytest.approx(rewards.mean(), abs=0.03)


class OneDoor(Slides):
    """Only the door of the step is allowed."""

    action_space = Discrete(4)

    def __init__(self):
        super().__init__(Box(0, 1, (1,)))

    def allowed(self):
        return np.arange(4) == self.shown

    def step(self, action):
        return super().step([action == self.shown])


@pytest.mark.parametrize(
    "make",
    [
        type("Masked", (OneDoor,), {"action_masks": OneDoor.allowed}),
        lambda: ActionMasker(OneDoor(), lambda env: env.allowed()),
    ],
)
def test_maskable_ppo_is_given_the_masks_of_a_method(make):
    model = MaskablePPO("MlpPolicy", make(), n_steps=64, seed=0)
    assert totals(model, TrialSuite("doors-v0", make, episodes=1, num_tasks=3)) == [3, 3, 3]
