"""What training replays, keeps and leaves alone."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from metarl_agents import RL2, RL3, load
from metarl_agents.memory.scales import Scales
from metarl_agents.rl import Episodes


def weights(agent):
    return copy.deepcopy(agent.policy.state_dict())


def assert_same(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


@pytest.mark.parametrize("clear_memory", [False, True])
def test_training_replays_the_policy_that_acted(tiny, ragged, monkeypatch, clear_memory):
    """In waves of uneven length, with masks, each action's probability is what it was."""
    agent = tiny(
        ragged, lanes=4, memory_size=5, learning_rate=0, epochs=1, clear_memory=clear_memory
    )
    with torch.no_grad():
        agent.policy.actor.weight *= 100
    loss, steps = agent.loss, []

    def watched(batch):
        logits = agent.policy(batch.inputs, None, batch.cleared)[0].masked_fill(~batch.masks, -1e9)
        replayed = logits.log_softmax(-1).gather(-1, batch.actions[..., None])[..., 0]
        torch.testing.assert_close(replayed[batch.alive], batch.log_probs[batch.alive])
        steps.append(int(batch.alive.sum()))
        return loss(batch)

    first = agent.learn(1).env_steps
    monkeypatch.setattr(agent, "loss", watched)
    assert agent.learn(1).env_steps - first == sum(steps)


def test_a_saved_or_pickled_agent_goes_on_exactly_as_the_original(tiny, tmp_path):
    agent = tiny().learn(2)
    agent.save(tmp_path / "run")
    twins = [load(tmp_path / "run"), pickle.loads(pickle.dumps(agent))]
    before = weights(agent)
    agent.learn(2)
    assert not agent.policy.actor.weight.equal(before["actor.weight"])
    for twin in twins:
        assert list(twin.learn(2).metrics) == list(agent.metrics)
        assert_same(weights(twin), weights(agent))


@pytest.mark.filterwarnings("ignore:.*played as one env")
def test_running_statistics_resume_and_reach_a_new_env(arms, tmp_path):
    class Noisy(arms):
        def look(self):
            return self.np_random.random(1, np.float32)

    def make():
        return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(Noisy()))

    agent = RL2(make(), trial_episodes=2, tasks=4).learn(2)
    agent.save(tmp_path / "run")
    fresh, opened = make(), load(tmp_path / "run")
    with pytest.raises(ValueError, match=r"call agent\(env\)"):
        opened.agent()
    opened.agent(fresh)
    assert fresh.env.obs_rms.count > 20
    assert list(load(tmp_path / "run", make()).learn(2).metrics) == list(agent.learn(2).metrics)


def test_seeds_differ_and_no_global_generator_or_device_is_used(tiny, play):
    states = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    torch.set_default_device("meta")
    try:
        agent = tiny(memory_size=4).learn(2)
        play(agent.agent(), gym.make("metarl/TabularMDP-v0", horizon=3), 1)
    finally:
        torch.set_default_device(None)
    assert_same(weights(agent), weights(tiny(memory_size=4).learn(2)))
    assert list(agent.metrics) != list(tiny(memory_size=4, seed=1).learn(2).metrics)
    assert torch.get_rng_state().equal(states[0])
    assert (np.random.get_state()[1] == states[1]).all()  # noqa: NPY002


def test_a_summary_changes_nothing(tiny):
    agent = tiny(trial_episodes=20)
    summary = agent.summary()
    assert summary["first_episode_return"] < summary["optimal_episode_return"]
    assert list(agent.learn(1).metrics) == list(tiny(trial_episodes=20).learn(1).metrics)


def test_frozen_layers_stay(tiny):
    agent = tiny(memory_size=8).learn(1)
    agent.policy.embedding.requires_grad_(False)
    before = weights(agent)
    after = weights(agent.learn(2))
    assert after["embedding.weight"].equal(before["embedding.weight"])
    assert not after["memory.weight_ih_l0"].equal(before["memory.weight_ih_l0"])


@pytest.mark.parametrize("part", ["encoder", "memory", "actor"])
def test_a_replaced_part_is_refused_before_it_is_trained_or_saved(tiny, tmp_path, part):
    agent = tiny(memory_size=8)
    setattr(agent.policy, part, nn.Identity())
    for use in (lambda: agent.learn(1), lambda: agent.save(tmp_path)):
        with pytest.raises(ValueError, match="encoder="):
            use()
    with pytest.raises(AttributeError):
        agent.policy = nn.Identity()


def test_an_encoder_reads_pictures_as_they_are_and_is_trained_saved_and_loaded(arms, tmp_path):
    class Shown(arms):
        observation_space = gym.spaces.Box(0, 255, (3, 3), np.uint8)

        def look(self):
            return np.uint8(204 * np.eye(3)[[self.goal] * 3])

    def conv():
        layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.5), nn.Flatten()
        return nn.Sequential(nn.Unflatten(1, (1, 3, 3)), *layers)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        encoder, seen = conv(), []
    before = encoder[1].weight.clone()
    agent = RL2(
        Shown, encoder=encoder, trial_episodes=1, tasks=48, iterations=20, learning_rate=0.01
    )
    with encoder.register_forward_pre_hook(lambda _, rows: seen.append(rows[0].max().item())):
        agent.learn()
    assert seen == pytest.approx([0.8] * len(seen))
    assert agent.metrics[-1]["trial_return"] > 0.8  # without the picture, 1/3
    assert not encoder[1].weight.equal(before)
    agent.save(tmp_path)
    with pytest.raises(ValueError, match="encoder="):
        load(tmp_path, Shown)
    again = load(tmp_path, Shown, encoder=conv())
    assert_same(weights(again.learn(1)), weights(agent.learn(1)))


def test_a_recurrent_memory_loses_its_dropout_and_stays_in_train_mode(tiny):
    memory = tiny(memory=nn.GRU(8, 8, num_layers=2, dropout=0.5)).learn(1).memory
    assert (memory.training, memory.dropout) == (True, 0)


def test_no_float64_goes_to_the_device(tiny, monkeypatch):
    moved, to, as_tensor = set(), torch.Tensor.to, torch.as_tensor

    def noted(function):
        return lambda *given, **named: moved.add((out := function(*given, **named)).dtype) or out

    monkeypatch.setattr(torch.Tensor, "to", noted(to))
    monkeypatch.setattr(torch, "as_tensor", noted(as_tensor))
    tiny().learn(1)
    assert torch.float32 in moved
    assert torch.float64 not in moved


def test_schedules_follow_the_length_in_env_steps(tiny, monkeypatch):
    agent, rates = tiny(env_steps=36 * 20, learning_rate=0.01), []
    monkeypatch.setattr(agent.ppo, "step", lambda loss, batches, rate: rates.append(rate))
    agent.learn()
    # The first iteration also plays a batch that measures the env, and RL³ six to set its optimism.
    later = range(8 if isinstance(agent, RL3) else 2, 20)
    assert rates == pytest.approx([0.01, *(0.01 * (1 - done / 20) for done in later)])


def test_lengths_are_measured_whether_or_not_the_env_states_them(kind, arms):
    class Long(arms):
        def reset(self, **keywords):
            self.steps = 0
            return super().reset(**keywords)

        def over(self, action):
            self.steps += 1
            return self.steps == 40

    def run(env):
        agent = kind(env, trial_episodes=5, tasks=3).learn(1)
        return agent.default_env_steps(), agent.policy.actor.weight.tolist()

    unstated = run(Long)
    assert unstated == run(gym.wrappers.TimeLimit(Long(), 40))
    assert unstated[0] > 2 * run(arms)[0]


def test_a_batch_that_would_not_fit_in_memory_is_refused_before_it_is_played(kind):
    agent = kind(gym.make("metarl/TabularMDP-v0"), tasks=20_000 if kind is RL2 else 100_000)
    with pytest.raises(ValueError, match=r"tasks=[\d,]+ would fit"):
        agent.learn(1)
    assert agent.source.steps <= 32 * 100


class Mean(nn.Module):
    """A memory that is no RNN: the mean of its inputs so far, with dropout."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Sequential(nn.Linear(8, 5), nn.Dropout(0.5))

    def forward(self, inputs, state):
        total, count = state or (0, 0)
        sums = total + self.layer(inputs).cumsum(0)
        counts = count + torch.arange(1, len(inputs) + 1)
        return sums / counts[:, None, None], (sums[-1], counts[-1])


def test_a_memory_of_the_users_is_trained_saved_and_loaded(tiny, tmp_path):
    memory = Mean()
    agent = tiny(memory=memory).learn(2)
    assert agent.memory is memory
    agent.save(tmp_path / "run")
    with pytest.raises(ValueError, match="memory="):
        load(tmp_path / "run")
    assert_same(weights(load(tmp_path / "run", memory=Mean()).learn(1)), weights(agent.learn(1)))


@pytest.mark.parametrize(
    "memory",
    [nn.GRU(8, 8, batch_first=True), nn.GRU(8, 8, bidirectional=True), nn.Linear(8, 8), "gru"],
    ids=["batch first", "looks ahead", "no state", "text"],
)
def test_a_memory_that_breaks_the_contract_is_refused(tiny, memory):
    with pytest.raises((TypeError, ValueError), match=r"like nn\.GRU"):
        tiny(memory=memory)


def test_a_reward_that_is_not_finite_leaves_the_agent_as_it_was(tiny, arms):
    env = arms()
    agent = tiny(env).learn(1)
    before, env.pay = copy.deepcopy(agent.state_dict()), float("nan")
    with pytest.raises(FloatingPointError, match="a reward"):
        agent.learn(1)
    assert_same(agent.state_dict(), before)


def test_a_memory_that_holds_an_infinite_mask_opens_again(tiny, tmp_path):
    def memory():
        module = nn.GRU(8, 8)
        module.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(3))
        return module

    agent = tiny(memory=memory()).learn(1)
    agent.save(tmp_path)
    assert_same(weights(load(tmp_path, memory=memory())), weights(agent))


def test_a_state_that_does_not_fit_changes_nothing(tiny):
    agent = tiny().learn(1)
    before = copy.deepcopy(agent.state_dict())
    broken = tiny(seed=1).learn(2).state_dict()
    broken["policy"]["actor.bias"][0] = torch.nan
    for state in (tiny(hidden_size=4).state_dict(), broken):
        with pytest.raises(ValueError, match="policy"):
            agent.load_state_dict(state)
    assert_same(agent.state_dict(), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trial_episodes": 0}, "trial_episodes must be"),
        ({"trial_episode": 3}, "did you mean 'trial_episodes'"),
        ({"clear_memory": "false"}, "True or False"),
        ({"preset": "best"}, "unknown preset"),
        ({"tasks": 2**20, "trial_episodes": 10_000}, "the limit is"),
    ],
)
def test_bad_settings_are_named(tiny, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tiny(**settings).learn(1)


def test_envs_whose_task_changes_are_refused(kind):
    for changing in ({"resample_task": True}, {"trial_episodes": 3}):
        with pytest.raises(ValueError, match="resample_task"):
            kind(gym.make("metarl/BernoulliBandit-v0", **changing))


def test_scales_are_those_of_all_the_steps_together():
    rng, scales, batches = np.random.default_rng(0), Scales.unmeasured(2), []
    for spread in (0, 5):
        seen = np.stack([rng.integers(2, size=(3, 4, 1)), rng.integers(2 + spread, size=(3, 4, 1))])
        alive = np.ones((3, 4, 1), bool)
        alive[0, 3] = False
        ends = np.zeros_like(alive)
        ends[:, 0], ends[0, 2], ends[1:, 3] = True, True, True
        rewards = rng.normal(spread, 1, alive.shape) * alive
        played = Episodes(np.moveaxis(seen, 0, -1).astype(np.float32), alive, rewards, alive, ends)
        scales = scales.including(played)
        batches.append((played.observations[alive], rewards[alive]))
    seen, rewards = map(np.concatenate, zip(*batches, strict=True))
    scaled = scales.observations(seen)
    np.testing.assert_array_equal(scaled[:, 0], seen[:, 0])
    np.testing.assert_allclose([scaled[:, 1].mean(), scaled[:, 1].std()], [0, 1], atol=1e-6)
    assert scales.rewards(batches[0][1]).mean() == pytest.approx(0, abs=1e-6)
    assert np.square(scales.rewards(rewards)).mean() == pytest.approx(1)
    assert (scales.shortest, scales.longest, scales.trial_length) == (1, 3, 11 / 3)
