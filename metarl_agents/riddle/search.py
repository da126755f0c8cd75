"""`preset="search"`: a search over protocols that knows the riddle. It does not import torch.

Many short trainings are compared by their exact score, the very figure that is reported. Each is
steered toward the kind of protocol known to be good: prisoners act alike, ignore the date at first,
and from four prisoners on choose whether to flip the switch. So its results show what the riddle
allows, and are no fair comparison with an algorithm that gets no such help.
"""

from collections.abc import Mapping
from typing import Any

from metarl_agents.comm.presets import LONGEST_CLOCK, Settings
from metarl_envs import SwitchRules, native_vector

_RIDDLE: Settings = {
    "agent_number": False,
    "batch_size": 128,
    "width": 32,
    "epsilon": 0.05,
    "discount": 1.0,
    "decay_from": 0.3,
}
_RIDDLE_EXTRAS: dict[str, Settings] = {
    "RIAL": {"message_epsilon": 0.05},
    "DIAL": {"message_gain": 4.0},
}
_FEW: Settings = {"target_every": 10, "learning_rate": 3e-3, "momentum": 0.0, "score_every": 25}
_FEW_PRISONERS: dict[str, Settings] = {
    "RIAL": {
        "iterations": 4_500,
        "tryouts": 9,
        "tryout_epochs": 400,
        "blind_epochs": 400,
        "batch_size": 256,
        "width": 48,
        "trace_decay": 0.0,
    },
    "DIAL": {
        "iterations": 4_500,
        "tryouts": 18,
        "tryout_epochs": 200,
        "blind_epochs": 200,
        "epsilon": 0.2,
    },
}
_MORE_PRISONERS: dict[str, Settings] = {
    "RIAL": {
        "iterations": 15_000,
        "tryouts": 48,
        "tryout_epochs": 250,
        "habits": True,
        "score_every": 250,
    },
    "DIAL": {
        "iterations": 7_500,
        "tryouts": 60,
        "tryout_epochs": 100,
        "message_spread": 10.0,
        "batch_norm": True,
        "epsilon": 0.1,
        "learning_rate": 6e-4,
    },
}
_NO_CHANNEL: Settings = {
    "iterations": 2_000,
    "tryouts": 6,
    "tryout_epochs": 250,
    "blind_epochs": 0,
    "epsilon": 0.1,
}


def search(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    rules = getattr(env.unwrapped, "rules", None)
    if not isinstance(rules, SwitchRules):
        raise ValueError(
            f"preset='search' knows only the switch riddle, got {env}; leave the preset out"
        )
    settings = _RIDDLE | _RIDDLE_EXTRAS[algorithm]
    settings |= {"clock": min(rules.days, LONGEST_CLOCK), "score_games": 8_192}
    if rules.num_agents <= 3:
        settings |= _FEW | _FEW_PRISONERS[algorithm]
    else:
        settings |= {"toggle": "turn" in given} | _MORE_PRISONERS[algorithm]
    if not rules.message_bits or given.get("mute"):
        settings |= _NO_CHANNEL
    if native_vector(env, 1) is None:  # each game costs Python calls
        settings |= {"batch_size": 32, "score_games": 500, "score_every": 200}
    return settings
