"""Task distributions for Gymnasium and the switch riddle for PettingZoo.

Importing this package registers their ids.
"""

from metarl_envs import switch_riddle_v0
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.files import load_tasks, save_tasks
from metarl_envs.families.navigation.rules import NavigationDynamics
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.games.switch.rules import SwitchRules
from metarl_envs.registry import native_vector, register_built_ins, register_distribution

__all__ = [
    "DISTRIBUTIONS",
    "NavigationDynamics",
    "SwitchRules",
    "TabularDynamics",
    "load_tasks",
    "native_vector",
    "register_distribution",
    "save_tasks",
    "switch_riddle_v0",
]

register_built_ins()
