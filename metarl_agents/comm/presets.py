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
    "layer_norm": False,
    "epsilon": 0.05,
    "discount": 1.0,
    "trace_decay": 0.0,
    "double_q": False,
    "target_every": 100,
    "learning_rate": 5e-4,
    "decay_to": 1.0,
    "keep_best": False,
}
_REFERENCE_EXTRAS: dict[str, Settings] = {"RIAL": {"message_epsilon": 0.05}, "DIAL": {}}

_RIDDLE: Settings = {"discount": 1.0, "score_games": 8_192, "epsilon": 0.05}
_SMALL_RIDDLE: dict[str, Settings] = {
    "RIAL": {"iterations": 6_000, "restart_every": 1_000, "batch_size": 256, "score_every": 25},
    "DIAL": {"iterations": 6_000, "restart_every": 1_000, "batch_size": 128, "score_every": 25},
}
_LARGE_RIDDLE: dict[str, Settings] = {
    "RIAL": {"iterations": 10_000, "batch_size": 512, "score_every": 500},
    "DIAL": {"iterations": 10_000, "batch_size": 256, "score_every": 500},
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
        settings.pop("restart_every", None)
    return settings


def _for_riddle(
    algorithm: str, env: Any, rules: SwitchRules, preset: str, given: Mapping[str, Any]
) -> Settings:
    small = rules.num_agents <= 3
    settings = _RIDDLE | _lengths(rules.days) | {"num_messages": rules.num_messages}
    if preset == "reference":
        settings |= {
            "iterations": 5_000 if small else 50_000,
            "score_every": 100 if small else 1000,
        }
    else:
        settings |= (_SMALL_RIDDLE if small else _LARGE_RIDDLE)[algorithm]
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
