"""What a team's messages are worth, what they say, and what they do. Information is in bits."""

from metarl_agents.measures.influence import influence
from metarl_agents.measures.information import entropy, information
from metarl_agents.measures.language import bosdis, posdis, topographic_similarity
from metarl_agents.measures.playing import returns, scrambled_returns
from metarl_agents.measures.summary import Measures, Speaker, measure
from metarl_agents.measures.teams import Memoryless, Mixed, cross_play
from metarl_agents.measures.transcript import Transcript, transcribe
from metarl_agents.measures.utterances import (
    Composition,
    Lexicon,
    lexicons,
    num_utterances,
    utterance_entropy,
    utterances,
)

__all__ = [
    "Composition",
    "Lexicon",
    "Measures",
    "Memoryless",
    "Mixed",
    "Speaker",
    "Transcript",
    "bosdis",
    "cross_play",
    "entropy",
    "influence",
    "information",
    "lexicons",
    "measure",
    "num_utterances",
    "posdis",
    "returns",
    "scrambled_returns",
    "topographic_similarity",
    "transcribe",
    "utterance_entropy",
    "utterances",
]
