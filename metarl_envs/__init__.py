"""Task distributions for Gymnasium and games of communication for PettingZoo.

Importing this package registers their ids.
"""

from metarl_envs import (
    attributes_v0,
    colour_digit_v0,
    levers_v0,
    lewis_v0,
    multi_step_digits_v0,
    predator_prey_v0,
    switch_riddle_v0,
    tiny_hanabi_v0,
    traffic_junction_v0,
)
from metarl_envs.adapters.game_registry import register_game
from metarl_envs.adapters.native import native_vector
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.files import load_tasks, save_tasks
from metarl_envs.families.navigation.rules import NavigationDynamics
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.games.channel import Channel
from metarl_envs.games.switch.rules import SwitchRules
from metarl_envs.registry import register_built_ins, register_distribution

__all__ = [
    "DISTRIBUTIONS",
    "Channel",
    "NavigationDynamics",
    "SwitchRules",
    "TabularDynamics",
    "attributes_v0",
    "colour_digit_v0",
    "levers_v0",
    "lewis_v0",
    "load_tasks",
    "multi_step_digits_v0",
    "native_vector",
    "predator_prey_v0",
    "register_distribution",
    "register_game",
    "save_tasks",
    "switch_riddle_v0",
    "tiny_hanabi_v0",
    "traffic_junction_v0",
]

register_built_ins()
