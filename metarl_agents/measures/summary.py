"""Every measure of one team, and the same in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metarl_agents.measures.influence import influence
from metarl_agents.measures.information import entropy, information, observations_repeat, profile
from metarl_agents.measures.playing import Hears, NumMessages, alphabets_of, opened, play, play_both
from metarl_agents.measures.transcript import Transcript
from metarl_agents.measures.utterances import (
    Composition,
    Lexicon,
    Meanings,
    composition,
    lexicons,
    num_utterances,
    utterance_entropy,
)
from metarl_agents.rl.game_lanes import Floats
from metarl_agents.rl.games import Games
from metarl_agents.rl.held_out import is_held_out, other_split
from metarl_agents.rl.players import PlayedGames, is_deterministic
from metarl_envs.checks import whole
from metarl_envs.games.channel import Agent
from metarl_envs.intervals import Estimate, around, mean_of

_MOST_VALUES_LISTED = 16


@dataclass(frozen=True)
class Speaker:
    """One speaker's messages. Unless it says otherwise, a figure is in bits a message."""

    name: Agent
    num_messages: int
    entropy: float
    information: float
    """About the speaker's own observation."""
    information_is_bound: bool
    """Whether observations seldom repeated, so that `information` is a lower bound."""
    influence: dict[Agent, float]
    """On each listener that the channel declares; empty if the team draws its actions."""
    lexicons: dict[str, Lexicon]
    profile: Floats
    """(messages, size): the correlation of each message with each column of the observation."""
    utterance_entropy: float
    """Of all its messages in a game together, in bits a game."""
    num_utterances: int
    """How many different ones it sent. Both are of training games, if the game holds any out."""
    composition: Composition | None
    """Over training and held-out games together."""

    @property
    def mean_influence(self) -> float | None:
        return sum(self.influence.values()) / len(self.influence) if self.influence else None


@dataclass(frozen=True)
class Measures:
    games: int
    team_return: Estimate
    """Exact, with a point for its interval, where the game can be enumerated."""
    scrambled_return: Estimate
    gain: Estimate
    """What the messages are worth: the difference of the two, paired over the sampled games."""
    optimal_value: float | None
    silent_value: float | None
    speakers: dict[Agent, Speaker]
    """Those who send symbols."""
    training_return: Estimate | None = None
    held_out_return: Estimate | None = None
    """Both are given if the game holds data out. One of them is `team_return`."""

    def text(self) -> str:
        figures = {
            "Return": self.team_return,
            "With messages scrambled": self.scrambled_return,
            "Difference, game by game": self.gain,
        }
        if self.training_return and self.held_out_return:
            figures["On training data"] = self.training_return
            figures["On held-out data"] = self.held_out_return
        lines = [f"{name:<26}{_figure(value)}" for name, value in figures.items()]
        known = {"Optimum": self.optimal_value, "Silent value": self.silent_value}
        lines += [f"{name:<26}{value:.3f}" for name, value in known.items() if value is not None]
        lines.append(f"Intervals are 95%, over {self.games:,} games.")
        lines += _table("Bits a message", self.speakers, _per_message)
        lines += _table("Whole utterances", self.speakers, _per_utterance)
        for speaker in self.speakers.values():
            for label, lexicon in speaker.lexicons.items():
                listed = speaker.composition is None  # else no one word stands for a value
                lines += ["", *_lexicon_lines(speaker.name, label, lexicon, listed)]
        return "\n".join(lines)

    def figure(self) -> Any:
        """A matplotlib `Figure` of the returns, the bits, and what the messages mean."""
        from metarl_agents.measures.pictures import measures_figure  # matplotlib is slow to import

        return measures_figure(self)


def _figure(value: Estimate) -> str:
    return f"{value.mean:.3f}" + (f" +/- {value.half_width:.3f}" if value.half_width else "")


def _per_message(speaker: Speaker) -> dict[str, str]:
    return {
        "alphabet": str(speaker.num_messages),
        "entropy": f"{speaker.entropy:.2f}",
        "information": ">= " * speaker.information_is_bound + f"{speaker.information:.2f}",
        "influence": "-" if speaker.mean_influence is None else f"{speaker.mean_influence:.2f}",
    }


def _per_utterance(speaker: Speaker) -> dict[str, str]:
    cells = {"count": str(speaker.num_utterances), "entropy": f"{speaker.utterance_entropy:.2f}"}
    figures = speaker.composition.figures() if speaker.composition else {}
    return cells | {name: "-" if np.isnan(v) else f"{v:.2f}" for name, v in figures.items()}


def _table(title: str, speakers: dict[Agent, Speaker], cells_of: Any) -> list[str]:
    rows = {str(name): cells_of(speaker) for name, speaker in speakers.items()}
    columns, width = max(rows.values(), key=len, default=()), max(16, len(title), *map(len, rows))
    lines = ["", "  ".join([title.ljust(width), *columns])]
    for name, row in rows.items():
        lines.append(
            "  ".join([name.ljust(width), *(row.get(c, "-").rjust(len(c)) for c in columns)])
        )
    return lines if rows else []


def _lexicon_lines(speaker: Agent, label: str, lexicon: Lexicon, listed: bool) -> list[str]:
    bits = f"{lexicon.bits:.2f} of {lexicon.label_bits:.2f} bits"
    lines = [f"The messages of {speaker} carry {bits} of the {label}."]
    if listed and len(lexicon.values) <= _MOST_VALUES_LISTED and lexicon.bits > 0.1:
        for value, counts in zip(lexicon.values, lexicon.counts, strict=True):
            word = " ".join(map(str, lexicon.words[counts.argmax()]))
            lines.append(f"  {label} {value}: {word}  ({counts.max() / counts.sum():.0%})")
    return lines


def measure(
    team: Any,
    env: Any,
    games: int = 1000,
    seed: int = 0,
    num_messages: NumMessages = None,
    hears: Hears = None,
    meanings: Meanings | None = None,
) -> Measures:
    """Measure a team on `games` seeded games of `env`, a Parallel env or a function.

    `num_messages` and `hears` declare the channel, if neither the env nor the team does.
    `meanings` labels observations for the lexicons; our games have their own.
    """
    optimal = silent = None
    with opened(team, env, whole("games", games, 2)) as batch:
        alphabets = alphabets_of(team, env := batch.source.env, num_messages, hears)
        played, scrambled = play_both(team, batch, seed, alphabets, record=alphabets is not None)
        splits = [(batch, played)]
        if batch.native:  # a wrapper passes these on, though it may have changed the game
            optimal, silent = env.optimal_value, env.silent_value
            meanings = meanings or getattr(env.rules, "meanings", None)
    if (other_env := other_split(env)) is not None:
        with opened(team, other_env, games) as other:
            splits.append((other, play(team, other, seed, record=alphabets is not None)))
    values, speakers = [_value(team, *split) for split in splits], {}
    if alphabets is not None:
        said = [Transcript(team, *split, alphabets) for split in splits]
        speakers = {name: _speaker(said, name, meanings) for name in said[0].channel.num_messages}
    return Measures(
        games,
        values[0],
        mean_of(scrambled.returns),
        mean_of(played.returns - scrambled.returns),
        None if optimal is None else float(optimal),
        None if silent is None else float(silent),
        speakers,
        *(() if len(values) == 1 else values[::-1] if is_held_out(env) else values),
    )


def _value(team: Any, games: Games, played: PlayedGames) -> Estimate:
    exact = games.source.env.exact_value(team) if games.native and is_deterministic(team) else None
    return mean_of(played.returns) if exact is None else around(exact, 0)


def _speaker(transcripts: Sequence[Transcript], name: Agent, meanings: Meanings | None) -> Speaker:
    played = transcripts[0]
    training = transcripts[-1] if is_held_out(played.games.source.env) else played
    listeners = played.listeners(name) if is_deterministic(played.team) else []
    return Speaker(
        name,
        played.channel.num_messages[name],
        entropy(played, name),
        information(played, name),
        not observations_repeat(played, name),
        {listener: influence(played, name, listener) for listener in listeners},
        {} if meanings is None else lexicons(played, name, meanings),
        profile(played, name),
        utterance_entropy(training, name),
        num_utterances(training, name),
        None if meanings is None else composition(transcripts, name, meanings),
    )
