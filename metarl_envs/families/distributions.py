"""The one table of task distributions. Each is its id's arguments, its dynamics and a sampler."""

from metarl_envs.families.grid.distributions import DarkRoom, GridWorld, KeyToDoor, VariBADGrid
from metarl_envs.families.mujoco.distributions import (
    AntDir,
    AntGoal,
    HalfCheetahDir,
    HalfCheetahVel,
)
from metarl_envs.families.navigation.distributions import Navigation2D, SemiCircle
from metarl_envs.families.protocol import Distribution
from metarl_envs.families.tabular.distributions import (
    BernoulliBandit,
    GarnetMDP,
    GaussianBandit,
    TabularMDP,
)

DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "metarl/TabularMDP-v0": TabularMDP,
    "metarl/BernoulliBandit-v0": BernoulliBandit,
    "metarl/GaussianBandit-v0": GaussianBandit,
    "metarl/GarnetMDP-v0": GarnetMDP,
    "metarl/GridWorld-v0": GridWorld,
    "metarl/VariBADGrid-v0": VariBADGrid,
    "metarl/DarkRoom-v0": DarkRoom,
    "metarl/KeyToDoor-v0": KeyToDoor,
    "metarl/Navigation2D-v0": Navigation2D,
    "metarl/SemiCircle-v0": SemiCircle,
    "metarl/HalfCheetahDir-v0": HalfCheetahDir,
    "metarl/HalfCheetahVel-v0": HalfCheetahVel,
    "metarl/AntDir-v0": AntDir,
    "metarl/AntGoal-v0": AntGoal,
}
"""Every registered id, users' own included."""
