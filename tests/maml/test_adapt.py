import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

from metarl_agents import MAML, evaluate, load
from metarl_agents.benchmark import TrialSuite
from metarl_agents.interface import Spec, Step
from metarl_agents.maml import acting
from metarl_agents.maml.acting import BatchPolicy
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
def test_adapt_spends_exactly_its_budget_on_any_env(make_trainer, steps):
    env = OnlyResetAndStep()
    policy = make_trainer().adapt(env, steps=steps, episodes=12)
    assert (env.resets, env.steps, env.closed) == (12 * steps, 24 * steps, False)
    assert (policy.probabilities(STATES)[0, 3] > 0.9) == (steps > 0)


def test_adapt_uses_the_task_of_our_own_env(make_trainer):
    env = gym.make(MDP)
    task = {
        "transitions": np.full((10, 5, 10), 0.1),
        "rewards_mean": np.tile(9 * np.eye(5)[2], (10, 1)),
    }
    env.unwrapped.set_task(task)
    policy = make_trainer().adapt(env)
    assert [policy.act(state, deterministic=True) for state in STATES] == [2] * 10


def test_the_seed_decides_the_policy_and_later_training_does_not_reach_it(make_trainer):
    trainer, env = make_trainer(tasks=4), gym.make(MDP)
    first, same, other = (trainer.adapt(env, seed=seed).probabilities(STATES) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)
    unadapted, expected = trainer.adapt(env, steps=0), trainer.policy(torch.eye(10)).probs.detach()
    trainer.step()
    np.testing.assert_allclose(unadapted.probabilities(STATES), expected, rtol=1e-5)


@pytest.mark.parametrize("name", [MDP, NAVIGATION])
def test_act_takes_what_the_env_gave_and_returns_what_it_takes(make_trainer, name):
    env = gym.make(name)
    policy = make_trainer(env).adapt(env, steps=1, episodes=2)
    observation, _ = env.reset(seed=0)
    for deterministic in (False, True):
        assert policy.act(observation, deterministic) in env.action_space
    with pytest.raises(ValueError, match="shape"):
        policy.act(np.zeros(7))
    with pytest.raises(ValueError, match="finite"):
        policy.act(observation * np.nan)


def test_each_task_samples_from_its_own_probabilities(make_trainer):
    policy = make_trainer(inner_step_size=8.0).adapt_batch(lanes(MDP, 3, 20), 3)
    actions = policy.act(np.broadcast_to(STATES[4], (3, 20_000, 10)))
    frequencies = np.eye(5)[actions].mean(1)
    np.testing.assert_allclose(frequencies, policy.probabilities(STATES)[:, 4], atol=0.012)
    assert np.ptp(frequencies, axis=0).max() > 0.1


def test_the_table_of_one_hot_observations_acts_as_the_network_does(make_trainer, monkeypatch):
    observations = STATES[np.random.default_rng(0).integers(10, size=(3, 100))]
    tabulated = make_trainer().adapt_batch(lanes(MDP, 3, 20), 3).act(observations)
    monkeypatch.setattr(acting, "_MOST_TABULATED_STATES", 0)
    plain = make_trainer().adapt_batch(lanes(MDP, 3, 20), 3).act(observations)
    np.testing.assert_array_equal(tabulated, plain)


@pytest.mark.parametrize("nonlinearity", ["relu", "tanh"])
def test_a_few_tasks_act_in_numpy_as_they_do_in_torch(make_trainer, monkeypatch, nonlinearity):
    def actions():
        trainer = make_trainer("Navigation2D", nonlinearity=nonlinearity, inner_kl=0.01)
        policy = trainer.adapt_batch(lanes(NAVIGATION, 2, 2), 2, steps=1)
        return policy._actor.act(np.linspace(-1, 1, 20, dtype="f").reshape(2, 5, 2))

    quick = actions()
    monkeypatch.setattr(acting, "_FEW_TASKS", 0)
    np.testing.assert_allclose(quick, actions(), atol=1e-4)


def test_continuous_actions_have_the_policy_s_mean_and_deviation_scaled_to_the_box(make_trainer):
    trainer = make_trainer("Navigation2D")
    known = {"mu.bias": torch.tensor([0.5, -0.2]), "sigma": torch.tensor([0.1, 0.2]).log()}
    trainer.load_state_dict(trainer.state_dict() | known)
    policy = trainer.adapt_batch(lanes(NAVIGATION, 1, 1), 1, steps=0)
    actions = policy.act(np.zeros((1, 20_000, 2)))[0]
    np.testing.assert_allclose(actions.mean(0), [0.05, -0.02], atol=5e-4)
    np.testing.assert_allclose(actions.std(0), [0.01, 0.02], rtol=0.03)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_adapt_batch_plays_the_same_episodes_in_any_autoreset_mode(make_trainer, mode):
    """Lanes that end early are never stepped without a reset, and what follows is left out."""

    class Ragged(OnlyResetAndStep):
        def reset(self, *, seed=None, options=None):
            self.left = 1 + (seed or 0) % 4
            return STATES[0], {}

    def adapted(mode):
        envs = gym.vector.SyncVectorEnv([Ragged] * 24, autoreset_mode=mode)
        return make_trainer().adapt_batch(envs, 2).probabilities(STATES)

    assert (adapted(mode)[:, 0].argmax(-1) == 3).all()
    np.testing.assert_array_equal(adapted(mode), adapted(AutoresetMode.SAME_STEP))


def test_a_step_beyond_those_of_training_stays_within_its_kl_limit(make_trainer):
    def change(**settings):
        trainer = make_trainer(inner_step_size=10.0, step_decay=1.0, **settings)
        policies = [trainer.adapt_batch(lanes(MDP, 6, 20), 6, steps) for steps in (1, 2)]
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


def test_agents_and_adapted_policies_pickle(algorithm, make_trainer):
    trainer = make_trainer(algorithm=algorithm, trained=1, tasks=3)
    policy = trainer.adapt(gym.make(MDP))
    twin, copied = pickle.loads(pickle.dumps((trainer, policy)))
    assert [twin.step(), twin.step()] == [trainer.step(), trainer.step()]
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


def test_the_player_adapts_each_task_when_its_own_round_ends(make_trainer):
    """Task 0 has episodes of one step, task 1 of two. A round is six episodes."""
    trainer, env = make_trainer(episodes=6, inner_step_size=5.0), gym.make(MDP)
    spec = Spec(env.observation_space, env.action_space, 2, 99, 2)
    player, start = trainer.player(spec, np.random.default_rng(0)), trainer.initial_policies(1)
    uniform, log = BatchPolicy(start, None).probabilities(STATES)[0], []
    for step in range(12):
        seen = STATES[[step % 3, step % 4]]
        actions = player.act(seen)
        log.append((seen[1], actions[1], actions[1] + 0.1 * step, True, step % 2 == 1))
        player.observe(
            Step(seen, actions, actions + 0.1 * step, seen, np.array([True, step % 2 == 1]))
        )
        now = BatchPolicy(player._policies, None).probabilities(STATES)
        assert [not np.allclose(each, uniform) for each in now] == [step >= 5, step >= 11]
    columns = (np.array(column) for column in zip(*log, strict=True))
    played = Episodes(*(c.reshape(1, 6, 2, *c.shape[1:]).swapaxes(1, 2) for c in columns))
    expected = BatchPolicy(trainer.adapted(trainer.weigh(start, played), 0), None)
    np.testing.assert_allclose(now[1], expected.probabilities(STATES)[0], atol=1e-5)


def test_on_a_trial_the_return_rises_after_the_first_round():
    curve = evaluate(load("maml-tabular-mdp"), "mdp-25-v0", num_tasks=200).curve
    assert curve[:20].mean() == pytest.approx(10, abs=0.5)
    assert curve[20:].mean() > 19


def test_bad_requests_are_named(make_trainer):
    trainer = make_trainer()
    for call, message in [
        (lambda: trainer.adapt(gym.make(MDP, num_states=7)), "observations"),
        (lambda: trainer.adapt(gym.make(MDP, num_actions=7)), "actions"),
        (lambda: trainer.adapt(gym.make(MDP), steps=-1), "steps"),
        (lambda: trainer.adapt(gym.make(MDP), episodes=0), "episodes"),
        (lambda: trainer.adapt(lanes(MDP, 2, 5)), "one Gymnasium env"),
        (lambda: trainer.adapt(gym.make(MDP, resample_task=True)), "new task at every reset"),
        (lambda: trainer.adapt_batch(gym.make_vec(MDP, 2, resample_task=True), 1), "new task"),
        (lambda: trainer.adapt(gym.make(MDP)).act(gym.make(MDP).reset()), "observation alone"),
        (lambda: trainer.adapt_batch(gym.make(MDP), 1), "vector env"),
        (lambda: trainer.adapt_batch(lanes(MDP, 2, 5), 3), "divide the 10 lanes"),
        (lambda: trainer.adapt_batch(lanes(MDP, 2, 5), 2).act(STATES), "2 tasks"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
