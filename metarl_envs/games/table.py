"""The games by id."""

from typing import Any

from metarl_envs.games.attributes import AttributesRules
from metarl_envs.games.digits.rules import ColourDigitRules, MultiStepDigitsRules
from metarl_envs.games.junction.rules import JunctionRules
from metarl_envs.games.levers import LeversRules
from metarl_envs.games.lewis.rules import LewisRules
from metarl_envs.games.predator_prey import PredatorPreyRules
from metarl_envs.games.switch.rules import SwitchRules
from metarl_envs.games.tiny_hanabi import TinyHanabiRules

RULES: dict[str, type[Any]] = {
    "metarl/SwitchRiddle-v0": SwitchRules,
    "metarl/Lewis-v0": LewisRules,
    "metarl/ColourDigit-v0": ColourDigitRules,
    "metarl/MultiStepDigits-v0": MultiStepDigitsRules,
    "metarl/TrafficJunction-v0": JunctionRules,
    "metarl/PredatorPrey-v0": PredatorPreyRules,
    "metarl/Levers-v0": LeversRules,
    "metarl/Attributes-v0": AttributesRules,
    "metarl/TinyHanabi-v0": TinyHanabiRules,
}
"""Each id's dataclass, whose fields are the env's arguments."""
