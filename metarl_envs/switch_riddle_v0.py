"""The switch riddle, under the names that PettingZoo users expect.

Each form takes `num_agents`, `message_bits`, `max_cycles`, `self_knowledge` and `render_mode`.
"""

from metarl_envs.adapters.riddle_aec import AECRiddle
from metarl_envs.adapters.riddle_parallel import ParallelRiddle
from metarl_envs.adapters.riddle_vector import VectorRiddle

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

parallel_env = ParallelRiddle
raw_env = env = AECRiddle  # it checks actions and the order of calls itself
vector_env = VectorRiddle
