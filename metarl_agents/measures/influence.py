"""The causal influence of a message on its listener, after Lowe et al. (2019)."""

import numpy as np

from metarl_agents.measures.information import numbered
from metarl_agents.measures.playing import Floats, Seat, is_deterministic
from metarl_agents.measures.transcript import Transcript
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
    if not is_deterministic(transcript.seats[0].team):
        raise ValueError("influence needs a deterministic team: chance would pass for influence")
    steps, games = whole("steps", steps, 1), whole("games", games, 1)
    number, delivered = transcript.speaker_number(speaker), transcript.delivered(speaker)
    heard = transcript.delivered(speaker, listener)
    asked = np.arange(len(heard)) < games
    heard = heard & asked[:, None]
    column, size = (
        transcript.channel.hears[listener][speaker],
        transcript.channel.num_messages[speaker],
    )
    seat, total = transcript.seats[transcript.agents.index(listener)], 0.0
    for step in range(np.flatnonzero(heard.any(axis=0)).max(initial=-1) + 1):
        seat = _ask(transcript, seat, step, asked)[1]
        sent = transcript.messages[delivered[:, step], step, number]
        messages, counts = np.unique(sent, return_counts=True)
        if len(messages) < 2 or not heard[:, step].any():
            continue
        answers = []
        for message in messages:
            seen = transcript.seen(seat.agent)[:, step + 1].copy()
            seen[:, column : column + size] = np.arange(size) == message
            answers.append(_answers(transcript, seat, step + 1, seen, heard[:, step], steps))
        total += _entropies(np.stack(answers, axis=1), counts / counts.sum())
    return total / max(1, int(heard.sum()))


def _ask(
    transcript: Transcript, seat: Seat, step: int, games: Mask, seen: object = None
) -> tuple[Indices, Seat]:
    """The agent's actions in `games` at a recorded step, where it saw `seen` if that is given."""
    place = np.s_[:, step, seat.agent]
    masks = None if transcript.masks is None else transcript.masks[place]
    observations = transcript.observations[place] if seen is None else np.asarray(seen)
    live = games & transcript.playing[:, step].any(axis=1)
    actions, after = seat.step(observations, transcript.playing[place], masks, live)
    return actions * transcript.on_turn[place], after


def _answers(
    transcript: Transcript, seat: Seat, first: int, seen: object, games: Mask, steps: int
) -> Indices:
    """(games asked, steps): the actions from step `first` on, had the agent then seen `seen`."""
    answers = []
    for step in range(first, min(first + steps, transcript.playing.shape[1])):
        actions, seat = _ask(transcript, seat, step, games, seen if step == first else None)
        answers.append(actions[games])
    return np.stack(answers, axis=1)


def _entropies(answers: Indices, chances: Floats) -> float:
    """The sum over games of the entropy of `answers` (games, messages, steps)."""
    games, messages, _ = answers.shape
    game = np.arange(games).repeat(messages)
    cases = numbered(np.column_stack([game, answers.reshape(games * messages, -1)]))
    masses = np.minimum(np.bincount(cases, np.tile(chances, games)), 1)
    return float(-masses @ np.log2(masses)) + 0.0
