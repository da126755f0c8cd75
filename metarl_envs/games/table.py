"""The games by id."""

from typing import Any

from metarl_envs.games.digits.rules import ColourDigitRules, MultiStepDigitsRules
from metarl_envs.games.lewis.rules import LewisRules
from metarl_envs.games.switch.rules import SwitchRules

RULES: dict[str, type[Any]] = {
    "metarl/SwitchRiddle-v0": SwitchRules,
    "metarl/Lewis-v0": LewisRules,
    "metarl/ColourDigit-v0": ColourDigitRules,
    "metarl/MultiStepDigits-v0": MultiStepDigitsRules,
}
"""Each id's dataclass, whose fields are the env's arguments."""
