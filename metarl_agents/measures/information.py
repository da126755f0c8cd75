"""How much a speaker's messages vary, and what they say about what it sees.

Every figure is conditional on the step, so a message that only tells the time counts for nothing,
and covers only messages that someone could hear. Entropies have Miller and Madow's correction.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.measures.transcript import Transcript
from metarl_envs.games.channel import Agent, Indices

_ROWS_PER_CASE = 20
"""Counting serves while each distinct observation comes up this often."""
_MOST_FITTED = 5_000


def numbered(rows: NDArray[Any]) -> Indices:
    """The same number for equal rows of a matrix."""
    flat = np.ascontiguousarray(rows + 0)  # adding 0 turns −0.0 into 0.0
    whole_rows = flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel()
    return np.unique(whole_rows, return_inverse=True)[1]


def _bits(*columns: NDArray[Any]) -> float:
    """The joint entropy: −Σ p log₂ p + (cases − 1) / (2 n ln 2)."""
    counts = np.bincount(numbered(np.column_stack(columns)))
    total = counts.sum()
    plain = -float(counts @ np.log2(counts / total)) / total
    return float(plain + (len(counts) - 1) / (2 * total * math.log(2)))


def mutual_bits(first: NDArray[Any], second: NDArray[Any], given: Any = None) -> float:
    """I(first; second | given) = H(first | given) − H(first | second, given)."""
    given = np.zeros_like(first) if given is None else given
    most = _bits(first, given) - _bits(given)
    shared = most - _bits(first, second, given) + _bits(second, given)
    return round(max(0.0, min(shared, most, math.log2(len(np.unique(first))))), 12)


def _sent(transcript: Transcript, speaker: Agent) -> tuple[Indices, Indices, Indices]:
    """The game, the step and the content of each message that was delivered."""
    games, steps = np.nonzero(transcript.delivered(speaker))
    return games, steps, transcript.messages[games, steps, transcript.speaker_number(speaker)]


def entropy(transcript: Transcript, speaker: Agent) -> float:
    """H(message | step), in bits a message."""
    _, steps, messages = _sent(transcript, speaker)
    return mutual_bits(messages, messages, steps) if len(steps) else 0.0


def information(transcript: Transcript, speaker: Agent) -> float:
    """I(message; the speaker's observation | step), in bits a message.

    Where observations seldom repeat, counting would credit them with every message. They are then
    replaced by the message that a classifier fitted on other games predicts: a lower bound.
    """
    games, steps, messages = _sent(transcript, speaker)
    if len(np.unique(games)) < 2:
        return 0.0
    seen = transcript.seen(transcript.speaker_number(speaker))[games, steps]
    if observations_repeat(transcript, speaker):
        return mutual_bits(messages, numbered(seen), steps)
    half = np.unique(games, return_inverse=True)[1] % 2 == 0
    return mutual_bits(messages, _predicted(np.column_stack([seen, steps]), messages, half), steps)


def observations_repeat(transcript: Transcript, speaker: Agent) -> bool:
    """Whether `information` can be counted, and so is an estimate and not a bound."""
    games, steps, _ = _sent(transcript, speaker)
    seen = transcript.seen(transcript.speaker_number(speaker))[games, steps]
    cases = numbered(np.column_stack([seen, steps])).max(initial=-1) + 1
    return bool(_ROWS_PER_CASE * cases <= len(games))


def _predicted(inputs: NDArray[Any], messages: Indices, half: NDArray[np.bool_]) -> Indices:
    """Each half's messages as a forest fitted on the other predicts them, numbered apart."""
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import

    predicted = np.empty_like(messages)
    for fold, fitted in enumerate((half, ~half)):
        rows = np.flatnonzero(fitted)[:_MOST_FITTED]
        forest = ExtraTreesClassifier(25, max_features=min(inputs.shape[1], 64), random_state=0)
        forest.fit(inputs[rows], messages[rows])
        predicted[~fitted] = 2 * forest.predict(inputs[~fitted]) + fold
    return predicted


def profile(transcript: Transcript, speaker: Agent) -> NDArray[np.float64]:
    """(messages, size): how each column of the observation correlates with sending each message.

    Each step's means are taken out first. A message that was never sent has a row of zeros.
    """
    games, steps, messages = _sent(transcript, speaker)
    seen = transcript.seen(transcript.speaker_number(speaker))[games, steps].astype(np.float64)
    sent = np.equal.outer(messages, np.arange(transcript.channel.num_messages[speaker])) * 1.0
    for step in np.unique(steps):
        for values in (seen, sent):
            values[steps == step] -= values[steps == step].mean(axis=0)
    lengths = np.outer(np.linalg.norm(sent, axis=0), np.linalg.norm(seen, axis=0))
    return np.where(lengths > 1e-6, sent.T @ seen / np.maximum(lengths, 1e-6), 0.0)
