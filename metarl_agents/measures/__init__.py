"""What a team's messages are worth, what they say, and what they do. Information is in bits."""

from metarl_agents.measures.influence import influence
from metarl_agents.measures.information import Lexicon, entropy, information, lexicons
from metarl_agents.measures.playing import returns, scrambled_returns
from metarl_agents.measures.summary import Measures, Speaker, measure
from metarl_agents.measures.teams import Memoryless, Mixed, cross_play
from metarl_agents.measures.transcript import Transcript, transcribe

__all__ = [
    "Lexicon",
    "Measures",
    "Memoryless",
    "Mixed",
    "Speaker",
    "Transcript",
    "cross_play",
    "entropy",
    "influence",
    "information",
    "lexicons",
    "measure",
    "returns",
    "scrambled_returns",
    "transcribe",
]
