"""Which settings suit which env. This module does not import torch."""

from collections.abc import Mapping
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from metarl_envs import SwitchRules, native_vector
from metarl_envs.checks import one_of
from metarl_envs.limits import MAX_HORIZON

Settings = dict[str, Any]

_LONGEST_CLOCK = 256

_REFERENCE: Settings = {
    "batch_size": 32,
    "width": 128,
    "depth": 2,
    "clock": 0,
    "batch_norm": True,
    "epsilon": 0.05,
    "discount": 1.0,
    "trace_decay": 0.0,
    "double_q": False,
    "target_every": 100,
    "learning_rate": 5e-4,
    "momentum": 0.0,
    "warm_up": False,
    "decay_to": 1.0,
    "keep_best": False,
}
_REFERENCE_EXTRAS: dict[str, Settings] = {"RIAL": {"message_epsilon": 0.05}, "DIAL": {}}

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


def check_is_parallel(env: Any) -> None:
    if isinstance(env, AECEnv):
        raise TypeError(
            "RIAL and DIAL need a PettingZoo ParallelEnv, got an AEC env; "
            "use its parallel_env(), or pettingzoo.utils.aec_to_parallel(env)"
        )
    if not isinstance(env, ParallelEnv):
        raise TypeError(
            "RIAL and DIAL need a PettingZoo ParallelEnv, such as "
            f"switch_riddle_v0.parallel_env(); got {type(env).__name__}"
        )


def preset_for(algorithm: str, env: Any, preset: str, given: Mapping[str, Any]) -> Settings:
    """The settings of `preset` for `env` that differ from the config's own defaults."""
    one_of("preset", preset, ("default", "reference"))
    check_is_parallel(env)
    rules = getattr(env.unwrapped, "rules", None)
    if isinstance(rules, SwitchRules):
        settings = _for_riddle(algorithm, env, rules, preset, given)
    else:
        settings = _for_other(algorithm, env, given)
    if preset == "reference":
        settings |= _REFERENCE | _REFERENCE_EXTRAS[algorithm]
    if not given.get("keep_best", True):
        settings.pop("tryouts", None)
    return settings


def _for_riddle(
    algorithm: str, env: Any, rules: SwitchRules, preset: str, given: Mapping[str, Any]
) -> Settings:
    small = rules.num_agents <= 3
    if isinstance(steps := given.get("max_steps"), int) and steps < rules.days:
        raise ValueError(
            f"max_steps={steps} would cut short this riddle's {rules.days} days; "
            "leave out max_steps and clock, or change max_cycles"
        )
    settings = _lengths(rules.days) | {"num_messages": rules.num_messages, "score_games": 8_192}
    if preset == "reference":
        settings |= {"iterations": 5_000 if small else 50_000}
        settings |= {"score_every": 100 if small else 1_000}
    else:
        settings |= _RIDDLE | _RIDDLE_EXTRAS[algorithm]
        if small:
            settings |= _FEW | _FEW_PRISONERS[algorithm]
        else:
            settings |= {"toggle": True} | _MORE_PRISONERS[algorithm]
        if not rules.message_bits or given.get("mute"):
            settings |= _NO_CHANNEL
    if native_vector(env, 1) is None:
        # A wrapper may give meaning to actions outside the room, and each game costs Python calls.
        return settings | {"batch_size": 32, "score_games": 500, "score_every": 200}
    if given.get("num_messages", rules.num_messages) != rules.num_messages:
        raise ValueError(
            f"this riddle has {rules.num_messages} messages, got "
            f"num_messages={given['num_messages']!r}; leave it out, or change message_bits"
        )
    return settings | {"outside": "wait" if preset == "reference" else "skip"}


def _for_other(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    if algorithm == "DIAL":
        raise ValueError(
            "DIAL must know where each message arrives, so it trains only on the switch riddle; "
            f"got {env}. RIAL trains on any cooperative ParallelEnv"
        )
    if given.get("toggle"):
        raise ValueError(f"toggle=True flips the riddle's switch, and {env} is not the riddle")
    if "num_messages" not in given:
        raise ValueError(
            f"RIAL needs num_messages for {env}, whose actions it reads as "
            "message * num_actions + action; give num_messages=1 if there is no channel"
        )
    limit = getattr(env.unwrapped, "max_cycles", None)
    return _lengths(limit) if isinstance(limit, int) and limit > 0 else {}


def _lengths(steps: int) -> Settings:
    steps = min(steps, MAX_HORIZON)
    return {"max_steps": steps, "clock": min(steps, _LONGEST_CLOCK)}
