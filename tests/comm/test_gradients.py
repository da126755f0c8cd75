"""An epoch's loss and gradient, against plain loops over games, agents and steps."""

import copy

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import DIAL, RIAL
from metarl_agents.comm.play import play
from metarl_agents.comm.talk import Talk
from metarl_agents.comm.targets import ReturnScale
from metarl_envs import lewis_v0, switch_riddle_v0

RIDDLE, LEWIS = switch_riddle_v0.parallel_env, lewis_v0.parallel_env
PLAIN = {"width": 8, "batch_size": 12, "signalling": 0.0, "epsilon": 0.3, "discount": 0.9}


def one_wave(trainer, seed=0):
    rng = np.random.default_rng(seed)
    (wave,) = (play(trainer.network, w, trainer.behaviour(rng)) for w in trainer.games.waves(rng))
    return wave


def plain_loss(trainer, wave, network, units):
    """One network call for each agent at each step of each game. DIAL's channel has no noise."""
    config, layout, total = trainer.config, trainer.layout, 0
    rial, target = (
        config.algorithm == "RIAL",
        network if config.target_every == 1 else trainer.target,
    )
    for game in range(config.batch_size):
        hidden, said, history = {}, {}, {}
        for step in wave.steps:
            seats, spoken = step.seats, {}
            for row in np.flatnonzero(seats.games == game):
                agent, seen = seats.agents[row], torch.tensor(seats.observations[row])
                for speaker, soft in said.items():
                    if (column := layout.columns[agent, speaker]) >= 0 and seats.choosing[row]:
                        seen = torch.cat([seen[:column], soft, seen[column + len(soft) :]])
                context, outputs = torch.tensor(layout.context(seats, [row])), []
                for role, net in enumerate((network, target)):
                    state = hidden.get((role, agent), torch.zeros(1, config.depth * config.width))
                    member = net.members[agent % len(net.members)]
                    found, hidden[role, agent] = member(seen[None], context, state)
                    outputs.append(found[0])
                if not rial and seats.choosing[row] and layout.message_counts[agent] > 1:
                    logits = config.message_gain * outputs[0][layout.messages]
                    if config.code == "bits":
                        bit = logits.sigmoid()
                        if config.toggle:
                            bit = (logits * (1 - 2 * seen[2])).sigmoid()
                        spoken[agent] = torch.cat([1 - bit, bit])
                    else:
                        spoken[agent] = logits.softmax(0)
                speaks = rial and seats.choosing[row] and layout.message_counts[agent] > 1
                parts = [(0, layout.action_counts[agent] if seats.choosing[row] else 1)]
                parts = parts if not speaks or parts[0][1] > 1 else []
                parts += [(1, layout.num_messages)] * bool(speaks)
                online, later = (q + config.duelling * q[-1] for q in outputs)
                values, bests, explored = [], [], False
                for head, count in parts:
                    own = slice(head * layout.num_actions, head * layout.num_actions + count)
                    values.append(online[own][step.chosen[row, head]])
                    pick = (online if config.double_q else later)[own].argmax()
                    bests.append(later[own][pick].item())
                    explored |= bool(online[own].argmax() != step.chosen[row, head])
                history.setdefault(seats.step, {})[agent] = values, np.mean(bests), explored
            said = spoken

        future = np.zeros(len(layout.agents))
        for time in reversed(range(len(wave.rewards))):
            future = wave.rewards[time, game] + config.discount * future
            acting = history.get(time, {})
            for team in [list(acting)] if config.team_value and acting else [[a] for a in acting]:
                wanted = future[team].mean()
                value = np.mean([acting[a][1] for a in team]) * units.deviation + units.mean(time)
                fitted = torch.stack([torch.stack(acting[a][0]) for a in team]).mean(0)
                miss = fitted - (wanted - units.mean(time)) / units.deviation
                total = total + len(team) * miss.square().sum()
                trace = config.trace_decay * (not any(acting[a][2] for a in team))
                future[team] = value + trace * (wanted - value)
    return total / (config.batch_size * len(layout.agents))


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (RIDDLE, {}),
        (RIDDLE, {"preset": "reference"}),
        (RIDDLE, {"preset": "search", "toggle": True}),
        (RIDDLE, {"share_parameters": False, "previous_action": True, "target_every": 3}),
        (lambda: LEWIS(num_objects=4, num_messages=3, length=2), {}),
    ],
    ids=["default", "reference", "search", "unshared", "lewis"],
)
def test_the_loss_and_its_gradient_are_those_of_a_plain_loop(learner, game, settings):
    own = {"crowding": 0.0} if learner is RIAL else {"standardise": False, "channel_noise": 0.0}
    trainer = learner(game(), **PLAIN | own | settings).trainer
    with torch.no_grad():
        for weight in trainer.target.parameters():
            weight *= 1.3
        for member in trainer.network.members:
            member.output.bias[0] += 0.3  # so that games go on
    wave, twin = one_wave(trainer), copy.deepcopy(trainer.network)
    units = ReturnScale().updated([wave], 0.9)
    loss, expected = trainer.loss([wave], units), plain_loss(trainer, wave, twin, units)
    assert len(wave.steps) > 2
    assert any(len(step.call.agents) < len(step.chosen) for step in wave.steps)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    (loss + expected).backward()
    for found, wanted in zip(trainer.network.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(found.grad, wanted.grad, rtol=1e-3, atol=1e-5)
    assert twin.members[0].output.weight.grad[trainer.layout.messages].any()


def test_only_dial_passes_a_gradient_from_listener_to_speaker(learner):
    wave = one_wave(learner(LEWIS(), **PLAIN).trainer)
    first, second = wave.steps
    heard = second.outputs[second.seats.agents == 1].square().sum()
    (gradient,) = torch.autograd.grad(heard, first.outputs, allow_unused=True)
    assert (gradient is not None and bool(gradient.any())) == (learner is DIAL)


@pytest.mark.parametrize("fate", ["replaced", "lost"])
def test_dial_hears_in_training_no_more_than_the_env_delivers(fate):
    class Lossy(BaseParallelWrapper):
        def step(self, actions):
            seen, *rest = self.env.step(actions)
            seen["receiver_0"][:8] *= seen["sender_0"][:4].sum()
            return seen, *rest

    env = LEWIS(noise=0.5) if fate == "replaced" else Lossy(LEWIS())
    first, second = one_wave(DIAL(env, **PLAIN | {"batch_size": 64}).trainer).steps
    listens = second.seats.agents == 1
    shown, sent = second.seats.observations[listens, :8], first.chosen[first.seats.agents == 0, 1]
    heard = second.call.observations[second.call.rows][listens, :8].detach().numpy()
    assert 10 < (shown[np.arange(64), sent] == 0).sum() < 54
    assert (heard.argmax(1) == shown.argmax(1)).all()
    assert heard.sum(1) == pytest.approx(shown.sum(1))
    assert heard.max(1).mean() < 0.9 * shown.max(1).mean()


def test_standardised_logits_have_mean_0_and_variance_1_and_a_team_follows_them():
    trainer = DIAL(LEWIS(), **PLAIN | {"batch_size": 500, "learning_rate": 0.0}).learn(8).trainer
    trainer.network.train()
    for mode in (True, False):
        trainer.network.train(mode)
        wave = one_wave(trainer)
        logits = wave.behaviour.logits[0][wave.steps[0].seats.agents == 0].detach().numpy()
        assert logits.mean(0) == pytest.approx(0, abs=0.01 if mode else 0.2)
        assert logits.std(0) == pytest.approx(1, abs=0.05 if mode else 0.2)


def test_batch_norm_tracks_every_seat_and_not_each_distinct_history():
    trainer = RIAL(RIDDLE(), preset="reference", **PLAIN).trainer
    trainer.network.train()
    wave = one_wave(trainer)
    trainer.network.track([step.call for step in wave.steps])
    seen = np.concatenate([step.seats.observations for step in wave.steps])
    mean, variance = trainer.network.members[0].encoder.norm.moments.numpy()
    assert mean == pytest.approx(0.1 * seen.mean(0))
    assert variance == pytest.approx(0.9 + 0.1 * seen.var(0))


def test_the_pushes_to_speak_are_what_a_code_gives_by_hand():
    """Objects 0 and 1 share a word, and objects 2 and 3 have one each."""
    trainer = RIAL(LEWIS(num_objects=4, num_messages=4), **PLAIN | {"batch_size": 40}).trainer
    wave = one_wave(trainer)
    del wave.steps[1]
    (step,) = wave.steps
    sends = step.seats.agents == 0
    objects = step.seats.observations[:, :4].argmax(1)
    step.greedy[:, 1] = step.chosen[:, 1] = words = np.array([0, 0, 1, 2])[objects] * sends
    talk, shares = Talk(trainer.layout, [wave]), np.bincount(words[sends]) / 40
    information = talk.information(50 * torch.eye(4)[words]).item()
    assert 2 * information == pytest.approx(-shares @ np.log(shares), rel=1e-4)
    assert talk.information(torch.zeros(80, 4)).item() == pytest.approx(0, abs=1e-6)
    assert talk.crowding() == pytest.approx(sends * (np.log(2) * (objects < 2) - np.log(1 + 3 / 4)))
