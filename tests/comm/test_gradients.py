"""Shared histories and the hand-written backward pass, against one game at a time in autograd."""

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper
from torch.nn import functional as F

from metarl_agents.comm import layers, learning
from metarl_agents.comm.config import DIALConfig, RIALConfig
from metarl_agents.comm.games import make_games
from metarl_agents.comm.layout import Layout
from metarl_agents.comm.network import Network
from metarl_agents.comm.rmsprop import RMSProp
from metarl_agents.comm.unroll import Exploration, play
from metarl_agents.comm.wire import Wire
from metarl_envs import switch_riddle_v0

GAMES = 8


class Batch:
    """One batch played by the product, and a record of all that the env showed and was given."""

    def __init__(self, kind, message_bits=1, env=None, **settings):
        env = env or switch_riddle_v0.parallel_env(message_bits=message_bits)
        self.config = kind.for_env(env, width=6, batch_size=GAMES, discount=0.9, **settings)
        self.layout = layout = Layout(env, self.config)
        rng = np.random.default_rng(0)
        self.network, self.target = Network(layout), Network(layout)
        for network in (self.network, self.target):
            network.initialise(rng)
            for tensor in network.tensors().values():
                tensor += torch.from_numpy(rng.uniform(0, 0.1, tuple(tensor.shape)))
            network.layers["output"].bias[..., 0] += 2  # rarely tell, for long games
        games = make_games(env, layout, GAMES)
        self.steps, step = [], games.step

        def recorded_step(actions):
            before = games.observations.copy(), games.playing.copy(), actions.copy()
            self.steps.append((*before, step(actions)))
            return self.steps[-1][-1]

        games.step = recorded_step
        self.wire = None
        if layout.message_bits:
            self.wire = Wire(layout, self.config, np.random.default_rng(1))
        games.reset(rng)
        self.days = play(self.network, games, Exploration(rng, 0.3, 0.3), self.wire)
        self.wanted = learning.targets(layout, self.days, learning.replay(self.target, self.days))
        self.loss = learning.backpropagate(self.network, self.days, self.wanted, self.wire)


def plain_step(config, weights, observation, labels, hidden):
    """The network as its docstring states it, from torch's own operations, for one row."""

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"][0]

    def norm(name, x):
        if not config.batch_norm:
            return x
        mean, variance = weights[f"{name}.moments"].detach()
        affine = weights[f"{name}.weight"][0], weights[f"{name}.bias"][0]
        return F.batch_norm(x[None], mean, variance, *affine, eps=layers.VARIANCE_FLOOR)[0]

    x = linear("embedding", torch.cat([observation, *labels]))
    x = x + linear("observation", norm("observation_norm", observation)).relu()
    new = []
    for layer, old in enumerate(hidden):
        names = [f"gru{layer}.{side}" for side in ("input", "hidden")]
        cell = [weights[f"{n}.weight"].T for n in names] + [weights[f"{n}.bias"][0] for n in names]
        x = torch.gru_cell(x[None], old[None], *cell)[0]
        new.append(x)
    x = norm("head_norm", linear("head", x))
    return linear("output", x.relu()), new


def plain_loss(batch, online, target):
    """Replay the record seat by seat; every agent's two networks get that agent's own inputs."""
    config, layout = batch.config, batch.layout
    team, actions_end, spoken = len(layout.agents), layout.num_actions, layout.message_values
    noise, lives = np.random.default_rng(1), {}
    switches = [torch.zeros(layout.message_bits, dtype=torch.float64)] * GAMES
    for day, (observations, playing, actions, _) in enumerate(batch.steps):
        for game, agent in np.argwhere(playing):
            seen = torch.tensor(observations[game, agent], dtype=torch.float64)
            in_room = bool(seen[0])
            if config.outside == "skip" and not in_room:
                continue
            if batch.wire and in_room:
                heard = torch.ones(1)
                for bit in switches[game]:
                    heard = torch.cat([heard * (1 - bit), heard * bit])
                seen = torch.cat([seen[:1], heard])
            life = lives.setdefault((game, agent), [])
            zeros = [torch.zeros(config.width, dtype=torch.float64)] * config.depth
            last = life[-1] if life else {"u": -1, "m": -1, "h": zeros, "target_h": zeros}
            labels = [torch.eye(team)[agent]] if config.agent_number else []
            labels += [torch.eye(config.clock)[min(day, config.clock - 1)]] if config.clock else []
            if config.previous_action:
                labels += [torch.eye(actions_end + 1)[last["u"] + 1]]
                labels += [torch.eye(spoken + 1)[last["m"] + 1]] if spoken else []
            own = 0 if config.share_parameters else agent
            q, h = plain_step(config, online[own], seen, labels, last["h"])
            later, target_h = plain_step(
                config, target[own], seen.detach(), labels, last["target_h"]
            )
            if batch.wire and in_room:
                draw = noise.standard_normal(layout.message_bits, np.float32)
                logits = config.message_gain * q[actions_end:]
                logits = logits * (1 - 2 * switches[game]) if config.toggle else logits
                switches[game] = torch.sigmoid(logits + 2 * torch.from_numpy(draw))
            count = layout.action_counts[agent]
            m, u = divmod(actions[game, agent] - layout.idle_actions[agent], count)
            m ^= int(observations[game, agent, 1:].argmax()) if config.toggle else 0
            heads = [(slice(0, 1), 0)]
            if in_room or config.outside == "act":
                heads = [(slice(0, count), u)] + [(slice(actions_end, None), m)] * (spoken > 0)
            life.append({"day": day, "u": u, "m": m, "h": h, "target_h": target_h})
            life[-1] |= {"q": q, "later": later.detach(), "heads": heads}

    loss = 0
    for (game, _), life in lives.items():
        end, ahead = len(batch.steps), 0.0
        for step in reversed(life):
            y = ahead
            for day in reversed(range(step["day"], end)):
                y = float(batch.steps[day][3][game]) + config.discount * y
            q, later, heads = step["q"], step["later"], step["heads"]
            loss += sum((q[head][choice] - y) ** 2 for head, choice in heads)
            judge = q if config.double_q else later
            value = np.mean([later[head][judge[head].argmax()].item() for head, _ in heads])
            greedy = all(q[head].argmax() == choice for head, choice in heads)
            end, ahead = step["day"], value + config.trace_decay * greedy * (y - value)
    return loss / (GAMES * team)


def as_leaves(network):
    return [
        {name: tensor[own].double().requires_grad_() for name, tensor in network.tensors().items()}
        for own in range(network.count)
    ]


def assert_equals_autograd(batch):
    online = as_leaves(batch.network)
    loss = plain_loss(batch, online, as_leaves(batch.target))
    loss.backward()
    assert batch.loss == pytest.approx(loss.item(), rel=1e-5)
    for name, layer in batch.network.layers.items():
        for part, found in [("weight", layer.weight_gradient), ("bias", layer.bias_gradient)]:
            expected = torch.stack([own[f"{name}.{part}"].grad for own in online])
            assert expected.abs().max() > 0
            torch.testing.assert_close(found, expected.float(), rtol=1e-3, atol=2e-6)


@pytest.mark.parametrize("kind", [RIALConfig, DIALConfig])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "reference"},
        {"preset": "reference", "share_parameters": False, "message_bits": 2},
        {"share_parameters": False, "previous_action": False, "clock": 3},
        {"outside": "act", "message_bits": 2, "double_q": False, "trace_decay": 1.0},
        {"toggle": True, "message_bits": 2},
        {"message_bits": 0, "agent_number": True},
    ],
    ids=str,
)
def test_loss_and_gradient_equal_a_plain_autograd_loop(kind, settings):
    batch = Batch(kind, **settings)
    assert len(batch.days) == 6
    assert len(batch.days[0].parents) < len(batch.days[0].seats)  # histories were shared
    assert_equals_autograd(batch)


@pytest.mark.parametrize("kind", [RIALConfig, DIALConfig])
def test_gradient_is_right_on_a_wrapped_riddle(kind):
    assert_equals_autograd(Batch(kind, env=BaseParallelWrapper(switch_riddle_v0.parallel_env())))


@pytest.mark.parametrize("share", [True, False])
def test_gradient_is_right_when_agents_differ_and_leave(relay, share):
    assert_equals_autograd(Batch(RIALConfig, env=relay, num_messages=3, share_parameters=share))


def gradient_of_errors(batch, mask):
    """The gradient if only the actions' Q-values picked by `mask(day number, day)` are wrong."""
    wanted = [
        day.outputs[np.arange(len(day.seats)), day.chosen[:, 0]] + mask(number, day)
        for number, day in enumerate(batch.days)
    ]
    for day in batch.days:  # give the messages no error either
        if batch.layout.message_values:
            day.outputs[:, 2:] = day.outputs[np.arange(len(day.seats)), day.chosen[:, :1].T].T
    learning.backpropagate(batch.network, batch.days, wanted, batch.wire)
    return batch.network


@pytest.mark.parametrize("kind", [RIALConfig, DIALConfig])
def test_the_last_days_loss_reaches_the_first_day(kind):
    batch = Batch(kind, outside="wait", clock=6)
    network = gradient_of_errors(batch, lambda number, day: np.float32(number == 5))
    first_day_input = batch.layout.clock.start
    assert network.layers["embedding"].weight_gradient[0, first_day_input].abs().max() > 1e-5


@pytest.mark.parametrize(("kind", "crosses"), [(RIALConfig, False), (DIALConfig, True)])
def test_only_dial_passes_gradients_between_prisoners(kind, crosses):
    batch = Batch(kind, share_parameters=False)
    network = gradient_of_errors(batch, lambda number, day: np.float32(day.agents == 0))
    assert network.gradient[0].any()
    assert network.gradient[1:].any() == crosses


def test_dropout_keeps_the_mean_and_masks_the_gradient_alike():
    outputs, backward = layers.dropout(0.25, np.random.default_rng(0), torch.ones(2, 100, 100))
    assert outputs.unique().tolist() == pytest.approx([0, 4 / 3])
    assert outputs.mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(backward(torch.ones(2, 100, 100)), outputs)


def test_batch_norm_tracks_the_moments_of_all_seats_not_of_distinct_histories():
    batch = Batch(RIALConfig, preset="reference", share_parameters=False)
    before = batch.network.moments["observation_norm"].clone()
    counts = learning.node_counts(batch.network, batch.days)
    batch.network.track_moments([day.forward for day in batch.days], counts)
    seen = np.concatenate([shown[playing[:, 0]] for shown, playing, _, _ in batch.steps])
    moments = torch.from_numpy(np.stack([seen.mean(0), seen.var(0)], 1))
    expected = 0.9 * before + 0.1 * moments
    torch.testing.assert_close(batch.network.moments["observation_norm"], expected)


def test_rmsprop_equals_torchs_with_each_network_clipped_alone():
    generator = torch.Generator().manual_seed(0)
    ours = torch.randn(2, 20, generator=generator)
    theirs = [row.clone().requires_grad_() for row in ours]
    optimizer = RMSProp(ours, momentum=0.5, max_norm=3.0)
    reference = torch.optim.RMSprop(theirs, lr=0.01, momentum=0.5)
    for _ in range(5):
        gradient = torch.randn(2, 20, generator=generator) * torch.tensor([[0.1], [5.0]])
        for row, own in zip(theirs, gradient, strict=True):
            row.grad = own.clone()
            torch.nn.utils.clip_grad_norm_(row, 3.0)
        reference.step()
        optimizer.step(gradient, 0.01)
    torch.testing.assert_close(ours, torch.stack(theirs).detach())
