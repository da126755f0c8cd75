"""What a team's messages are worth, what they say, and what they do. Information is in bits."""

from metarl_agents.measures.influence import influence as influence
from metarl_agents.measures.information import entropy as entropy
from metarl_agents.measures.information import information as information
from metarl_agents.measures.language import bosdis as bosdis
from metarl_agents.measures.language import posdis as posdis
from metarl_agents.measures.language import topographic_similarity as topographic_similarity
from metarl_agents.measures.playing import returns as returns
from metarl_agents.measures.playing import scrambled_returns as scrambled_returns
from metarl_agents.measures.summary import Measures as Measures
from metarl_agents.measures.summary import Speaker as Speaker
from metarl_agents.measures.summary import measure as measure
from metarl_agents.measures.teams import Memoryless as Memoryless
from metarl_agents.measures.teams import Mixed as Mixed
from metarl_agents.measures.teams import cross_play as cross_play
from metarl_agents.measures.transcript import Transcript as Transcript
from metarl_agents.measures.transcript import transcribe as transcribe
from metarl_agents.measures.utterances import Composition as Composition
from metarl_agents.measures.utterances import Lexicon as Lexicon
from metarl_agents.measures.utterances import lexicons as lexicons
from metarl_agents.measures.utterances import num_utterances as num_utterances
from metarl_agents.measures.utterances import utterance_entropy as utterance_entropy
from metarl_agents.measures.utterances import utterances as utterances
