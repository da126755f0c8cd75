"""An epoch's loss and gradient, against plain loops over games, agents and steps."""

import copy

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper
from torch import nn

from metarl_agents import DIAL, RIAL
from metarl_agents.comm.batch import Batch
from metarl_agents.comm.delivery import deliver
from metarl_agents.comm.layout import Turn
from metarl_agents.comm.norms import training
from metarl_agents.comm.signalling import Messages
from metarl_agents.comm.targets import ReturnScale
from metarl_envs import lewis_v0, switch_riddle_v0

RIDDLE, LEWIS = switch_riddle_v0.parallel_env, lewis_v0.parallel_env
PLAIN = {"width": 8, "batch_size": 12, "signalling": 0.0, "epsilon": 0.3, "discount": 0.9}


def one_batch(agent):
    torch.manual_seed(0)
    return Batch(agent, np.random.default_rng(0))


def plain_loss(agent, batch, network, scale):
    """One network call for each agent at each step of each game. DIAL's channel has no noise."""
    config, layout, rial, total = agent.config, agent.layout, isinstance(agent, RIAL), 0
    sights, previous, choosing = map(batch.joined, ("observations", "previous", "choosing"))
    offsets, size = scale.offsets(len(sights)), layout.num_actions
    for game in range(config.batch_size):
        hidden, said, history = {}, {}, {}
        for time in range(batch.played.lengths[game]):
            spoken = {}
            for number in batch.acting[time, game].nonzero().flatten().tolist():
                at = time, game, number
                seen, speaks = sights[at], bool(choosing[at] and layout.message_counts[number] > 1)
                for speaker, soft in said.items():
                    if (column := layout.columns[number, speaker]) >= 0 and choosing[at]:
                        seen = torch.cat([seen[:column], soft, seen[column + len(soft) :]])
                context = network.context(time, np.array([number]), previous[at][None].numpy())
                outputs = []
                for role, net in enumerate((network, agent.target or network)):
                    state = hidden.get((role, number), torch.zeros(1, net.hidden_size))
                    member = net.members[number % len(net.members)]
                    q, hidden[role, number] = member(
                        seen[None] * net.scales, torch.tensor(context), state
                    )
                    outputs.append(q[0])
                if speaks and not rial:
                    logits = outputs[0][size:]
                    bit = torch.cat([1 - logits.sigmoid(), logits.sigmoid()])
                    spoken[number] = logits.softmax(0) if config.unit == "gumbel" else bit
                actions = layout.action_counts[number] if choosing[at] else 1
                heads = [(slice(actions), batch.actions[at])] * int(
                    actions > 1 or not (speaks and rial)
                )
                heads += [(slice(size, None), batch.messages[at])] * (speaks and rial)
                history.setdefault(time, {})[number] = (
                    torch.stack([outputs[0][own][choice] for own, choice in heads]),
                    np.mean([outputs[1][own].max().item() for own, _ in heads]),
                    any(outputs[0][own].argmax() != choice for own, choice in heads),
                )
            said = spoken

        future = np.zeros(len(layout.agents))
        for time in reversed(range(batch.played.lengths[game])):
            future = batch.played.rewards[game, time] + config.discount * future
            acting = history.get(time, {})
            together = getattr(config, "team_value", False)
            for team in [list(acting)] if together else [[number] for number in acting]:
                wanted = future[team].mean()
                value = np.mean([acting[a][1] for a in team]) * scale.deviation + offsets[time]
                fitted = torch.stack([acting[a][0] for a in team]).mean(0)
                miss = fitted - (wanted - offsets[time]) / scale.deviation
                total = total + len(team) * miss.square().sum()
                trace = config.trace_decay * (not any(acting[a][2] for a in team))
                future[team] = value + trace * (wanted - value)
    return total / (config.batch_size * len(layout.agents))


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (RIDDLE, {}),
        (RIDDLE, {"preset": "reference"}),
        (lambda: BaseParallelWrapper(RIDDLE()), {"preset": "search", "lanes": 5}),
        (RIDDLE, {"share_parameters": False, "previous_action": True, "target_every": 3}),
        (lambda: LEWIS(num_objects=4, num_messages=3, length=2), {}),
    ],
    ids=["default", "reference", "five games at a time", "unshared", "lewis"],
)
def test_the_loss_and_its_gradient_are_those_of_a_plain_loop(learner, game, settings):
    own = {"crowding": 0.0} if learner is RIAL else {"channel_noise": 0.0}
    agent, rows = learner(game(), **PLAIN | own | settings), []
    with torch.no_grad():
        for weight in agent.target.parameters() if agent.target else ():
            weight *= 1.3
        for member in agent.network.members:
            member.output.bias[0] += 0.3  # so that games go on
    twin = copy.deepcopy(agent.network)
    agent.network.register_forward_pre_hook(lambda _, given: rows.append(len(given[0])))
    batch = one_batch(agent)
    agent.new_scale = ReturnScale().updated(batch.played, 0.9)
    scale = agent.new_scale if agent.config.scale_returns else ReturnScale()
    loss, expected = agent.loss(batch), plain_loss(agent, batch, twin, scale)
    assert len(batch.acting) > 2
    assert sum(rows) < batch.acting.sum()  # equal histories ran once
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    (loss + expected).backward()
    for weight, plain in zip(agent.network.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(weight.grad, plain.grad, rtol=1e-3, atol=1e-5)
    assert twin.members[0].output.weight.grad[agent.layout.num_actions :].any()


@pytest.mark.parametrize(
    ("kind", "settings"), [(RIAL, {}), (DIAL, {}), (DIAL, {"unit": "straight-through"})]
)
def test_only_dial_passes_a_gradient_from_listener_to_speaker(kind, settings):
    agent = kind(LEWIS(), share_parameters=False, **PLAIN | settings)
    one_batch(agent).outputs.actions[1, :, 1].square().sum().backward()
    assert bool(agent.network.members[0].output.weight.grad.any()) == (kind is DIAL)


@pytest.mark.parametrize("unit", ["dru", "straight-through", "gumbel"])
def test_each_unit_sends_what_its_formula_says(unit):
    agent = DIAL(LEWIS(num_messages=2), unit=unit, channel_noise=2.0, **PLAIN)
    logits = torch.tensor([0.0, 1.0]).repeat(20_000, 1).requires_grad_()
    torch.manual_seed(0)
    ones = agent.message_unit(logits)[:, 1]
    # P(1 + 2 ε > 0), where ε is normal, or the difference of two Gumbel's, which is logistic.
    assert (ones > 0.5).float().mean() == pytest.approx(
        0.622 if unit == "gumbel" else 0.691, abs=0.01
    )
    assert (set(ones.tolist()) == {0, 1}) == (unit == "straight-through")
    assert torch.autograd.grad(ones.sum(), logits)[0][:, 1].mean() > 0.1


@pytest.mark.parametrize("fate", ["replaced", "lost"])
def test_dial_hears_in_training_no_more_than_the_env_delivers(fate):
    class Lossy(BaseParallelWrapper):
        def step(self, actions):
            seen, *rest = self.env.step(actions)
            seen["receiver_0"][:8] *= seen["sender_0"][:4].sum()
            return seen, *rest

    agent = DIAL(
        LEWIS(noise=0.5) if fate == "replaced" else Lossy(LEWIS()), **PLAIN | {"batch_size": 64}
    )
    ((first, second),) = one_batch(agent)._groups
    heard = deliver(
        agent.layout, second["turn"], first["speaking"], first["sent"], first["messages"]
    )
    heard, shown = heard[:, 1, :8].detach().numpy(), second["observations"][:, 1, :8]
    assert 10 < (shown[np.arange(64), first["messages"][:, 0]] == 0).sum() < 54
    assert (heard.argmax(1) == shown.argmax(1)).all()
    assert heard.sum(1) == pytest.approx(shown.sum(1))
    assert heard.max(1).mean() < 0.9 * shown.max(1).mean()


def test_standardised_logits_have_mean_0_and_variance_1_and_a_team_follows_them():
    agent = DIAL(LEWIS(), width=8, batch_size=500, learning_rate=0.0, batch_norm=False).learn(12)
    batch = one_batch(agent)
    turn: Turn = batch._groups[0][0]["turn"]
    running = agent.network.split(torch.cat(batch.target_outputs, -1)[0], turn).messages
    for logits, tolerance in ((batch.outputs.messages[0].detach(), 0.02), (running, 0.2)):
        assert logits[:, 0].mean(0).numpy() == pytest.approx(0, abs=tolerance)
        assert logits[:, 0].std(0).numpy() == pytest.approx(1, abs=tolerance)


def test_a_batch_norm_uses_its_running_moments_and_then_takes_in_all_steps_at_once():
    norm, rows = nn.BatchNorm1d(1, eps=1e-12), torch.tensor([[1.0], [2.0], [6.0]])
    with training(norm, [norm], 3):
        assert [norm(row[None]).item() for row in rows] == pytest.approx([1, 2, 6])
    assert (norm.running_mean.item(), norm.running_var.item()) == pytest.approx((0.3, 0.9 + 0.7))


def test_each_entry_of_the_gradient_is_clamped_to_10():
    class Steep(RIAL):
        def loss(self, batch):
            return (self.network.members[0].output.bias[:2] * torch.tensor([1e4, -3])).sum()

    agent = Steep(RIDDLE(), preset="reference", **PLAIN).learn(1)
    squares = agent.optimizer.state[agent.network.members[0].output.bias]["square_avg"]
    assert squares[:2].tolist() == pytest.approx([0.01 * 10**2, 0.01 * 3**2])


def test_the_terms_that_help_to_speak_are_what_a_code_gives_by_hand():
    """Objects 0 and 1 share a word, and objects 2 and 3 have one each."""
    batch = one_batch(RIAL(LEWIS(num_objects=4, num_messages=4), **PLAIN | {"batch_size": 40}))
    objects = batch.joined("observations")[0, :, 0, :4].argmax(1)
    batch.speaking[1] = False
    batch.messages[0, :, 0] = words = torch.tensor([0, 0, 1, 2])[objects]
    logits = 50 * torch.eye(4)[batch.messages]
    batch.outputs = batch.outputs._replace(messages=logits)
    messages, shares = Messages(batch), np.bincount(words) / 40
    assert 2 * messages.information(logits).item() == pytest.approx(
        -shares @ np.log(shares), rel=1e-4
    )
    assert messages.information(0 * logits).item() == pytest.approx(0, abs=1e-6)
    crowding = messages.crowding().numpy()
    assert crowding[0, :, 0] == pytest.approx(np.log(2) * (objects.numpy() < 2) - np.log(1 + 3 / 4))
    assert not crowding[:, :, 1].any()
