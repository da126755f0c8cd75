"""Every measure of one team, and the same in words."""

from dataclasses import dataclass
from typing import Any

from metarl_agents.measures.influence import influence
from metarl_agents.measures.information import (
    Lexicon,
    Meanings,
    entropy,
    information,
    lexicons,
    observations_repeat,
    profile,
)
from metarl_agents.measures.playing import Hears, NumMessages, alphabets_of, opened, play_both
from metarl_agents.measures.transcript import Transcript
from metarl_agents.rl.game_lanes import Floats
from metarl_agents.rl.players import is_deterministic
from metarl_envs.checks import whole
from metarl_envs.games.channel import Agent
from metarl_envs.intervals import Estimate, around, mean_of

_MOST_VALUES_LISTED = 16


@dataclass(frozen=True)
class Speaker:
    """One speaker's messages. Figures are in bits a message."""

    name: Agent
    num_messages: int
    entropy: float
    information: float
    """About the speaker's own observation."""
    information_is_bound: bool
    """Whether observations seldom repeated, so that `information` is a lower bound."""
    influence: dict[Agent, float]
    """On each listener; empty if nobody's observation shows them, or the team draws its actions."""
    lexicons: dict[str, Lexicon]
    profile: Floats
    """(messages, size): the correlation of each message with each column of the observation."""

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

    def text(self) -> str:
        figures = {
            "Return": self.team_return,
            "With messages scrambled": self.scrambled_return,
            "Difference, game by game": self.gain,
        }
        lines = [f"{name:<26}{_figure(value)}" for name, value in figures.items()]
        known = {"Optimum": self.optimal_value, "Silent value": self.silent_value}
        lines += [f"{name:<26}{value:.3f}" for name, value in known.items() if value is not None]
        lines += [f"Intervals are 95%, over {self.games:,} games.", ""]
        width = max(len(str(name)) for name in ["Bits a message", *self.speakers])
        lines.append(f"{'Bits a message':<{width}}  alphabet  entropy  information  influence")
        for name, speaker in self.speakers.items():
            effect = "-" if speaker.mean_influence is None else f"{speaker.mean_influence:.2f}"
            said = ">= " * speaker.information_is_bound + f"{speaker.information:.2f}"
            lines.append(
                f"{name!s:<{width}}  {speaker.num_messages:>8}  {speaker.entropy:>7.2f}  "
                f"{said:>11}  {effect:>9}"
            )
        for speaker in self.speakers.values():
            for label, lexicon in speaker.lexicons.items():
                lines += ["", *_lexicon_lines(speaker.name, label, lexicon)]
        return "\n".join(lines)

    def figure(self) -> Any:
        """A matplotlib `Figure` of the returns, the bits, and what the messages mean."""
        from metarl_agents.measures.pictures import measures_figure  # matplotlib is slow to import

        return measures_figure(self)


def _figure(value: Estimate) -> str:
    return f"{value.mean:.3f}" + (f" +/- {value.half_width:.3f}" if value.half_width else "")


def _lexicon_lines(speaker: Agent, label: str, lexicon: Lexicon) -> list[str]:
    bits = f"{lexicon.bits:.2f} of {lexicon.label_bits:.2f} bits"
    lines = [f"The messages of {speaker} carry {bits} of the {label}."]
    if len(lexicon.values) <= _MOST_VALUES_LISTED and lexicon.bits > 0.1:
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
    exact = optimal = silent = None
    with opened(team, env, whole("games", games, 2)) as batch:
        alphabets = alphabets_of(team, env := batch.source.env, num_messages, hears)
        played, scrambled = play_both(team, batch, seed, alphabets, record=alphabets is not None)
        if batch.native:  # a wrapper passes these on, though it may have changed the game
            exact = env.exact_value(team) if is_deterministic(team) else None
            optimal, silent = env.optimal_value, env.silent_value
            meanings = meanings or getattr(env.rules, "meanings", None)
    speakers = {}
    if alphabets is not None:
        said = Transcript(team, batch, played, alphabets)
        speakers = {name: _speaker(said, name, meanings) for name in said.channel.num_messages}
    return Measures(
        games,
        mean_of(played.returns) if exact is None else around(exact, 0),
        mean_of(scrambled.returns),
        mean_of(played.returns - scrambled.returns),
        None if optimal is None else float(optimal),
        None if silent is None else float(silent),
        speakers,
    )


def _speaker(played: Transcript, name: Agent, meanings: Meanings | None) -> Speaker:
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
    )
