"""The causal influence of a message on its listener, after Lowe et al. (2019)."""

from typing import Any

import numpy as np

from metarl_agents.measures.information import numbered
from metarl_agents.measures.transcript import Transcript
from metarl_agents.rl.game_lanes import Floats
from metarl_agents.rl.players import Responder, is_deterministic
from metarl_envs.checks import one_of, whole
from metarl_envs.games.channel import Agent, Indices, Mask


def influence(
    transcript: Transcript, speaker: Agent, listener: Agent, steps: int = 5, games: int = 256
) -> float:
    """I(do(message); the listener's next `steps` actions | its history), in bits a message.

    The listener is asked again with each message in place of the one that it heard, and all else
    that it saw as it was. Messages are weighted by how often the speaker sends them at that step.
    A deterministic listener makes this the entropy of its answers. The first `games` are used.
    """
    one_of(f"listener of {speaker}", listener, transcript.listeners(speaker))
    if not is_deterministic(transcript.team):
        raise ValueError("influence needs a deterministic team: chance would pass for influence")
    steps, games = whole("steps", steps, 1), whole("games", games, 1)
    number, delivered = transcript.speaker_number(speaker), transcript.delivered(speaker)
    heard = transcript.delivered(speaker, listener)
    asked = np.arange(len(heard)) < games
    heard = heard & asked[:, None]
    column = transcript.channel.hears[listener][speaker]
    size = transcript.channel.num_messages[speaker]
    agent, total = transcript.agents.index(listener), 0.0
    responder = Responder.all_of(transcript.team, transcript.games, len(heard))[agent]

    def ask(responder: Responder, step: int, games: Mask, seen: Any) -> tuple[Indices, Responder]:
        """The listener's actions in `games` at a recorded step, had it then seen `seen`."""
        at, live = np.s_[:, step, agent], games & transcript.running[:, step]
        masks = None if transcript.masks is None else transcript.masks[at]
        seen = transcript.observations[at] if seen is None else seen
        actions, after = responder.step(
            seen, transcript.playing[at], transcript.new[at], masks, live
        )
        return actions[:, 0] * transcript.on_turn[at], after

    for step in range(np.flatnonzero(heard.any(axis=0)).max(initial=-1) + 1):
        responder, games_heard = ask(responder, step, asked, None)[1], heard[:, step]
        sent = transcript.messages[delivered[:, step], step, number]
        messages, counts = np.unique(sent, return_counts=True)
        if len(messages) < 2 or not games_heard.any():
            continue
        answers = np.zeros((games_heard.sum(), len(messages), steps), np.int64)
        for row, message in enumerate(messages):
            seen, asking = transcript.seen(agent)[:, step + 1].copy(), responder
            seen[:, column : column + size] = np.arange(size) == message
            for ahead in range(min(steps, heard.shape[1] - step - 1)):
                actions, asking = ask(
                    asking, step + 1 + ahead, games_heard, None if ahead else seen
                )
                answers[:, row, ahead] = actions[games_heard]
        total += _entropies(answers, counts / counts.sum())
    return total / max(1, int(heard.sum()))


def _entropies(answers: Indices, chances: Floats) -> float:
    """The sum over games of the entropy of `answers` (games, messages, steps)."""
    games, messages, _ = answers.shape
    game = np.arange(games).repeat(messages)
    cases = numbered(np.column_stack([game, answers.reshape(games * messages, -1)]))
    masses = np.minimum(np.bincount(cases, np.tile(chances, games)), 1)
    return float(-masses @ np.log2(masses)) + 0.0
