"""The riddle's arguments and spaces, shared by its three forms."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl_envs.checks import known_keys
from metarl_envs.games.switch.rules import SwitchRules


def read_rules(arguments: dict[str, Any]) -> SwitchRules:
    fields = [field.name for field in dataclasses.fields(SwitchRules)]
    known_keys("argument of the switch riddle", arguments, [*fields, "render_mode"])
    return SwitchRules(**arguments)


def unit_box(*shape: int) -> spaces.Box:
    return spaces.Box(0.0, 1.0, shape, np.float32)


def state_space(rules: SwitchRules) -> spaces.Box:
    return unit_box(2 * rules.num_agents + rules.num_messages + 1)
