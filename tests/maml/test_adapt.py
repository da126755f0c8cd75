import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

from metarl_agents import MAML, evaluate, load
from metarl_agents.benchmark import AdaptationSuite, TrialSuite
from metarl_agents.interface import Spec, Step
from metarl_agents.maml import acting
from metarl_agents.maml.acting import BatchPolicy, TaskActor
from metarl_agents.rl import running
from metarl_agents.rl.rollouts import Episodes

MDP = "metarl_envs:metarl/TabularMDP-v0"
NAVIGATION = "metarl_envs:metarl/Navigation2D-v0"
STATES = np.eye(10, dtype=np.float32)


class OnlyResetAndStep(gym.Env):
    """Action 3 alone pays. Counts what is asked of it."""

    observation_space = gym.spaces.Box(0, 1, (10,))
    action_space = gym.spaces.Discrete(5)
    resets = steps = 0
    closed = False

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        self.left = 1 + self.resets % 3
        return STATES[0], {}

    def step(self, action):
        assert self.left > 0
        self.steps, self.left = self.steps + 1, self.left - 1
        return STATES[0], float(action == 3), self.left == 0, False, {}

    def close(self):
        self.closed = True


def lanes(name, tasks, episodes):
    envs = gym.make_vec(name, tasks * episodes, autoreset_mode=AutoresetMode.SAME_STEP)
    envs.set_tasks(envs.sample_tasks(tasks, seed=0, split="validation"))
    return envs


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_adapt_spends_exactly_its_budget_on_any_env(make_agent, steps):
    env = OnlyResetAndStep()
    policy = make_agent().adapt(env, steps=steps, episodes=12)
    assert (env.resets, env.steps, env.closed) == (12 * steps, 24 * steps, False)
    assert (policy.probabilities(STATES)[0, 3] > 0.9) == (steps > 0)


def test_adapt_uses_the_task_of_our_own_env(make_agent):
    env = gym.make(MDP)
    task = {
        "transitions": np.full((10, 5, 10), 0.1),
        "rewards_mean": np.tile(9 * np.eye(5)[2], (10, 1)),
    }
    env.unwrapped.set_task(task)
    policy = make_agent().adapt(env)
    assert [policy.act(state, deterministic=True) for state in STATES] == [2] * 10


def test_the_seed_decides_the_policy_and_later_training_does_not_reach_it(make_agent):
    agent, env = make_agent(tasks=4), gym.make(MDP)
    first, same, other = (agent.adapt(env, seed=seed).probabilities(STATES) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)
    unadapted, expected = agent.adapt(env, steps=0), agent.policy(torch.eye(10)).probs.detach()
    agent.learn(1)
    np.testing.assert_allclose(unadapted.probabilities(STATES), expected, rtol=1e-5)


@pytest.mark.parametrize("name", [MDP, NAVIGATION])
def test_act_takes_what_the_env_gave_and_returns_what_it_takes(make_agent, name):
    env = gym.make(name)
    policy = make_agent(env).adapt(env, steps=1, episodes=2)
    observation, _ = env.reset(seed=0)
    for deterministic in (False, True):
        assert policy.act(observation, deterministic) in env.action_space
    with pytest.raises(ValueError, match="shape"):
        policy.act(np.zeros(7))
    with pytest.raises(FloatingPointError, match="NaN"):
        policy.act(observation * np.nan)


def test_each_task_samples_from_its_own_probabilities(make_agent):
    policy = make_agent(inner_step_size=8.0).adapt_batch(lanes(MDP, 3, 20), 3)
    actions = policy.act(np.broadcast_to(STATES[4], (3, 20_000, 10)))
    frequencies = np.eye(5)[actions].mean(1)
    np.testing.assert_allclose(frequencies, policy.probabilities(STATES)[:, 4], atol=0.012)
    assert np.ptp(frequencies, axis=0).max() > 0.1


def test_the_table_of_one_hot_observations_acts_as_the_network_does(make_agent, monkeypatch):
    observations = STATES[np.random.default_rng(0).integers(10, size=(3, 100))]
    tabulated = make_agent().adapt_batch(lanes(MDP, 3, 20), 3).act(observations)
    monkeypatch.setattr(acting, "_MOST_TABULATED_STATES", 0)
    plain = make_agent().adapt_batch(lanes(MDP, 3, 20), 3).act(observations)
    np.testing.assert_array_equal(tabulated, plain)


@pytest.mark.parametrize("nonlinearity", ["relu", "tanh"])
def test_a_few_tasks_act_in_numpy_as_they_do_in_torch(make_agent, monkeypatch, nonlinearity):
    def actions():
        agent = make_agent("Navigation2D", nonlinearity=nonlinearity, inner_kl=0.01)
        policy = agent.adapt_batch(lanes(NAVIGATION, 2, 2), 2, steps=1)
        return policy.actor.act(np.linspace(-1, 1, 20, dtype="f").reshape(2, 5, 2))

    quick = actions()
    monkeypatch.setattr(acting, "_FEW_TASKS", 0)
    np.testing.assert_allclose(quick, actions(), atol=1e-4)


def test_continuous_actions_have_the_policy_s_mean_and_deviation_scaled_to_the_box(make_agent):
    agent = make_agent("Navigation2D")
    known = {"mu.bias": torch.tensor([0.5, -0.2]), "sigma": torch.tensor([0.1, 0.2]).log()}
    agent.load_state_dict(agent.state_dict() | known)
    policy = agent.adapt_batch(lanes(NAVIGATION, 1, 1), 1, steps=0)
    actions = policy.act(np.zeros((1, 20_000, 2)))[0]
    np.testing.assert_allclose(actions.mean(0), [0.05, -0.02], atol=5e-4)
    np.testing.assert_allclose(actions.std(0), [0.01, 0.02], rtol=0.03)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_adapt_batch_plays_the_same_episodes_in_any_autoreset_mode(make_agent, mode):
    """Lanes that end early are never stepped without a reset, and what follows is left out."""

    class Ragged(OnlyResetAndStep):
        def reset(self, *, seed=None, options=None):
            self.left = 1 + (seed or 0) % 4
            return STATES[0], {}

    def adapted(mode):
        envs = gym.vector.SyncVectorEnv([Ragged] * 24, autoreset_mode=mode)
        return make_agent().adapt_batch(envs, 2).probabilities(STATES)

    assert (adapted(mode)[:, 0].argmax(-1) == 3).all()
    np.testing.assert_array_equal(adapted(mode), adapted(AutoresetMode.SAME_STEP))


def test_a_step_beyond_those_of_training_stays_within_its_kl_limit(make_agent):
    def change(**settings):
        agent = make_agent(inner_step_size=10.0, step_decay=1.0, **settings)
        policies = [agent.adapt_batch(lanes(MDP, 6, 20), 6, steps) for steps in (1, 2)]
        old, new = (policy.probabilities(STATES) for policy in policies)
        return (old * np.log(old / new)).sum(-1).mean(-1)

    assert change(extra_step_kl=None).min() > 0.05
    assert 0.003 < change(extra_step_kl=0.01).min() <= change(extra_step_kl=0.01).max() < 0.015


def test_a_loaded_agent_adapts_under_its_saved_statistics(tmp_path):
    def make():
        return gym.wrappers.NormalizeObservation(gym.make(NAVIGATION, horizon=5))

    env, fresh = make(), make()
    maml = MAML(env, tasks=2, episodes=3).learn(2)
    maml.save(tmp_path / "run")
    saved, expected = running.read(env), maml.adapt(env)
    policy = load(tmp_path / "run").adapt(fresh)
    for each in (env, fresh):
        np.testing.assert_equal(running.read(each), saved)
    np.testing.assert_array_equal(*(p.act(np.ones(2), True) for p in (policy, expected)))


def test_adapt_batch_and_a_suite_play_under_the_run_s_statistics(make_agent, algorithm):
    seen = []

    class Watched(gym.ObservationWrapper):
        def observation(self, observation):
            seen.append(observation)
            return observation

    def make():
        far = gym.wrappers.TransformObservation(
            gym.make(NAVIGATION, horizon=3), lambda o: o + 50, None
        )
        return Watched(gym.wrappers.NormalizeObservation(far))

    agent = make_agent(make, 2, algorithm, tasks=10, episodes=10)
    saved = agent.statistics()
    start = (50 - saved["obs_rms.0.mean"]) / np.sqrt(saved["obs_rms.0.var"])
    for play in (
        lambda: agent.adapt(make()),
        lambda: agent.adapt_batch(gym.vector.SyncVectorEnv([make] * 4), 2),
        lambda: evaluate(agent, AdaptationSuite("far-v0", make, episodes=2, num_tasks=2)),
    ):
        seen.clear()
        play()
        # Fresh statistics would take the start to 0.01.
        assert any(np.allclose(observation, start, rtol=0.02) for observation in seen)
        np.testing.assert_equal(agent.statistics(), saved)


def test_agents_and_adapted_policies_pickle(algorithm, make_agent):
    agent = make_agent(algorithm=algorithm, trained=1, tasks=3)
    policy = agent.adapt(gym.make(MDP))
    twin, copied = pickle.loads(pickle.dumps((agent, policy)))
    assert [twin.learn(1).metrics[-1], twin.learn(1).metrics[-1]] == [
        agent.learn(1).metrics[-1],
        agent.learn(1).metrics[-1],
    ]
    assert [copied.act(state) for state in STATES] == [policy.act(state) for state in STATES]


@pytest.mark.parametrize("name", [MDP, NAVIGATION])
def test_another_default_device_changes_nothing(name):
    def trained():
        env = gym.make(name, horizon=4)
        maml = MAML(env, tasks=6, episodes=3).learn(1)
        suite = TrialSuite("short-v0", name[12:], episodes=7, num_tasks=3, env_args={"horizon": 4})
        action = maml.adapt(env, steps=3).act(env.reset(seed=0)[0])
        return list(maml.metrics), np.asarray(action).tolist(), evaluate(maml, suite).mean

    with torch.device("meta"):
        elsewhere = trained()
    assert elsewhere == trained()


def test_the_player_adapts_each_task_when_its_own_round_ends(make_agent):
    """Task 0 has episodes of one step, task 1 of two. A round is six episodes."""
    agent, env = make_agent(episodes=6, inner_step_size=5.0), gym.make(MDP)
    spec = Spec(env.observation_space, env.action_space, 2, 99, 2)
    player, start = agent.player(spec, np.random.default_rng(0)), agent.initial_policies(1)

    def probabilities(policies):
        return BatchPolicy(TaskActor(agent.meta.network, policies, None)).probabilities(STATES)

    uniform, log = probabilities(start)[0], []
    for step in range(12):
        seen = STATES[[step % 3, step % 4]]
        actions = player.act(seen)
        log.append((seen[1], actions[1], actions[1] + 0.1 * step, True, step % 2 == 1))
        player.observe(
            Step(seen, actions, actions + 0.1 * step, seen, np.array([True, step % 2 == 1]))
        )
        now = probabilities(player.actor.actor.policies)
        assert [not np.allclose(each, uniform) for each in now] == [step >= 5, step >= 11]
    columns = (np.array(column) for column in zip(*log, strict=True))
    played = Episodes(*(c.reshape(1, 6, 2, *c.shape[1:]).swapaxes(1, 2) for c in columns))
    expected = probabilities(agent.adapted(agent.weigh(start, played), 0))
    np.testing.assert_allclose(now[1], expected[0], atol=1e-5)


def test_on_a_trial_the_return_rises_after_the_first_round():
    curve = evaluate(load("maml-tabular-mdp"), "mdp-25-v0", num_tasks=200).curve
    assert curve[:20].mean() == pytest.approx(10, abs=0.5)
    assert curve[20:].mean() > 19


def test_bad_requests_are_named(make_agent):
    agent = make_agent()
    for call, message in [
        (lambda: agent.adapt(gym.make(MDP, num_states=7)), "observations"),
        (lambda: agent.adapt(gym.make(MDP, num_actions=7)), "actions"),
        (lambda: agent.adapt(gym.make(MDP), steps=-1), "steps"),
        (lambda: agent.adapt(gym.make(MDP), episodes=0), "episodes"),
        (lambda: agent.adapt(lanes(MDP, 2, 5)), "one Gymnasium env"),
        (lambda: agent.adapt(gym.make(MDP, resample_task=True)), "new task at every reset"),
        (lambda: agent.adapt_batch(gym.make_vec(MDP, 2, resample_task=True), 1), "new task"),
        (lambda: agent.adapt(gym.make(MDP)).act(gym.make(MDP).reset()), "observation alone"),
        (lambda: agent.adapt_batch(gym.make(MDP), 1), "vector env"),
        (lambda: agent.adapt_batch(lanes(MDP, 2, 5), 3), "divide the 10 lanes"),
        (lambda: agent.adapt_batch(lanes(MDP, 2, 5), 2).act(STATES), "2 tasks"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
