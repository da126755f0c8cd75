"""A speaker's whole utterances: all its messages in one game that someone could hear."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.measures import language
from metarl_agents.measures.information import mutual_bits, numbered
from metarl_agents.measures.transcript import Transcript
from metarl_envs.games.channel import Agent, Indices

Meanings = Callable[[int, NDArray[np.float32]], Mapping[str, NDArray[Any]]]
"""From an agent's number and its observations (rows, size), a label (rows,) for each name."""

_LONGEST_WORD = 8
_MOST_OBJECTS = 1000


@dataclass(frozen=True)
class Lexicon:
    """Which words a speaker sends for each value of one label. A word is a game's messages."""

    values: list[Any]
    words: list[tuple[int, ...]]
    counts: Indices
    """(values, words)"""
    bits: float
    """The mutual information of label and word."""
    label_bits: float
    """The label's entropy, which is the most that `bits` can be."""


@dataclass(frozen=True)
class Composition:
    """The measures of `language`, with a speaker's labels as the attributes of an object."""

    num_objects: int
    topographic_similarity: float
    posdis: float
    bosdis: float
    attributes: list[str]
    bits: language.Floats
    """(length, attributes): what each position tells of each attribute."""

    def figures(self) -> dict[str, float]:
        """By their names in tables."""
        return {"topsim": self.topographic_similarity, "posdis": self.posdis, "bosdis": self.bosdis}


def utterances(transcript: Transcript, speaker: Agent) -> Indices:
    """(games in which it spoke, length). Shorter ones are padded with −1."""
    delivered = transcript.delivered(speaker)
    sent = np.where(delivered, transcript.messages[..., transcript.speaker_number(speaker)], -1)
    packed = np.take_along_axis(sent, np.argsort(~delivered, axis=1, kind="stable"), axis=1)
    return np.asarray(packed[delivered.any(axis=1), : delivered.sum(axis=1).max()])


def utterance_entropy(transcript: Transcript, speaker: Agent) -> float:
    """In bits a game. Unlike the sum of `entropy` over steps, it gains nothing from repeating."""
    said = utterances(transcript, speaker)
    return mutual_bits(words := numbered(said), words) if len(said) else 0.0


def num_utterances(transcript: Transcript, speaker: Agent) -> int:
    """How many different ones were sent."""
    return len(set(map(bytes, utterances(transcript, speaker))))


def _labels(transcript: Transcript, speaker: Agent, meanings: Meanings) -> Mapping[str, Any]:
    """For each row of `utterances`, the labels of what the speaker saw when it first spoke."""
    number, delivered = transcript.speaker_number(speaker), transcript.delivered(speaker)
    games = np.flatnonzero(delivered.any(axis=1))
    seen = transcript.seen(number)[games, delivered[games].argmax(axis=1)]
    labels = meanings(number, seen) if len(games) else {}
    for name, values in labels.items():
        if np.shape(values) != games.shape:
            raise ValueError(
                f"meanings must give {name} one label for each of {len(games)} observations, "
                f"got shape {np.shape(values)}"
            )
    return labels


def lexicons(transcript: Transcript, speaker: Agent, meanings: Meanings) -> dict[str, Lexicon]:
    """For each label of what the speaker saw, the words that it then sent."""
    tables, said = {}, utterances(transcript, speaker)[:, :_LONGEST_WORD]
    for name, labels in _labels(transcript, speaker, meanings).items():
        padded, columns = np.unique(said, axis=0, return_inverse=True)
        values, rows = np.unique(labels, return_inverse=True)
        counts = np.zeros((len(values), len(padded)), np.int64)
        np.add.at(counts, (rows, columns.ravel()), 1)
        words = [tuple(word[word >= 0].tolist()) for word in padded]
        bits = mutual_bits(rows, columns.ravel()), mutual_bits(rows, rows)
        tables[name] = Lexicon(values.tolist(), words, counts, *bits)
    return tables


def composition(
    transcripts: Sequence[Transcript], speaker: Agent, meanings: Meanings
) -> Composition | None:
    """Of the distinct objects in all the transcripts, each with its commonest utterance.

    None unless there is something to compose: two labels, and two messages in an utterance.
    """
    labels = [_labels(transcript, speaker, meanings) for transcript in transcripts]
    parts = [utterances(transcript, speaker) for transcript in transcripts]
    length, names = max(part.shape[1] for part in parts), list(labels[0])
    if length < 2 or min(map(len, labels)) < 2:
        return None
    said = np.concatenate(
        [np.pad(part, ((0, 0), (0, length - part.shape[1])), constant_values=-1) for part in parts]
    )
    columns = (np.concatenate([part[name] for part in labels]) for name in names)
    objects = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])
    pairs = numbered(np.column_stack([objects, said]))
    commonest_first = np.argsort(-np.bincount(pairs)[pairs], kind="stable")
    first = np.unique(numbered(objects)[commonest_first], return_index=True)[1]
    rows = commonest_first[np.sort(first)[:_MOST_OBJECTS]]
    table = objects[rows], said[rows]
    figures = (
        language.topographic_similarity(*table),
        language.posdis(*table),
        language.bosdis(*table),
    )
    return Composition(len(rows), *figures, names, language.shared_bits(*table))


def language_figures(
    transcripts: Sequence[Transcript], meanings: Meanings | None
) -> dict[str, float]:
    """A table's columns, as means over the speakers. Utterances are the last transcript's."""
    columns, last = defaultdict(list), transcripts[-1]
    for speaker in last.channel.num_messages:
        composed = None if meanings is None else composition(transcripts, speaker, meanings)
        figures = {
            "utterances": num_utterances(last, speaker),
            "utterance bits": utterance_entropy(last, speaker),
            **(composed.figures() if composed else {}),
        }
        for name, value in figures.items():
            columns[name].append(value)
    return {name: float(np.mean(values)) for name, values in columns.items()}
