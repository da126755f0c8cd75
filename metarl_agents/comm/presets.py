"""An env's channel as settings, and the recipes. This module does not import torch."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from gymnasium.spaces import flatdim
from pettingzoo import AECEnv, ParallelEnv

from metarl_agents.rl import running
from metarl_envs.adapters.game_channel import channel_of
from metarl_envs.checks import one_of
from metarl_envs.games.channel import Channel

Settings = dict[str, Any]

PRESETS = {
    "default": "metarl_agents.comm.presets:default",
    "reference": "metarl_agents.comm.presets:reference",
    "search": "metarl_agents.riddle.search:search",
}
"""Each is a function of the algorithm's name, the env and the settings given so far."""

LONGEST_CLOCK = 256
_SHORT, _NARROW, _FEW = 12, 64, 3
"""The most steps in a short game, numbers in a narrow observation, and agents in a small team."""


def default(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    """One recipe for every game. Of the env it reads only sizes.

    In a long game, or one of many agents, a tryout is too short to tell how a run will end.
    """
    steps, agents = stated_length(env), env.possible_agents
    long = steps is not None and steps > _SHORT
    batch_size = 64 if steps is None else 32 if long else 128
    size = max(flatdim(env.observation_space(agent)) for agent in agents)
    wide, many = size > _NARROW, len(agents) > _FEW and not long
    large = wide or many
    settings: Settings = {
        "iterations": 4_000 if long else 8_000 if large else 1_600,
        "batch_size": batch_size,
        "clock": min(steps or 32, LONGEST_CLOCK),
        "previous_action": False,
        "observation_scale": 4 / size**0.5 if wide else 1.0,
        "batch_norm": large,  # else the head's ReLUs die while there is little to predict
        "layer_norm": True,
        "duelling": True,
        "epsilon": 0.5,
        "explorations": 2.0,
        "discount": 0.97 if steps is None else max(1 - 2.5 / steps, 0.9) if long else 1.0,
        "trace_decay": 0.7,
        "target_every": 1,
        "scale_returns": True,
        "optimizer": "adam",
        "learning_rate": 2e-3 if large else 3e-3,
        "warm_up": False,
        "score_every": 125,
        "score_games": (8 if long else 16) * batch_size,
        "exact_scores": False,
        "stop_when_sure": not long,
        "retreat": False,
        "tryouts": 0 if long or many else 6 if wide else 16,
        "tryout_epochs": 250,
        "tryout_share": 0.625,
        "plain_tryouts": not wide,  # there a plain one learns one bit soonest, and then no more
    }
    if algorithm == "RIAL":
        if many:  # one member's message changes the return little, so all other noise must be low
            settings |= {"iterations": 14_000, "batch_size": 2 * batch_size, "push_epochs": 1_000}
            settings |= {"explorations": 0.5, "trace_decay": 0.0, "previous_action": True}
        pushes = {"signalling": 1.0 if long else 0.15, "crowding": 1.0}
        return settings | pushes | {"momentum": 0.5, "message_epsilon": 0.25}
    if wide and not long:  # a listener's gradient is faint by the time that it reaches a picture
        settings |= {"trace_decay": 0.0, "learning_rate": 1e-3}
    return settings | {
        "momentum": 0.9,
        "team_value": True,
        "signalling": 0.0 if long else 0.1 if wide else 0.2 if many else 0.5,
        "code": "bits" if given.get("toggle") else "symbols",
        "standardise": True,
        "channel_noise": 1.0,
        "message_gain": 2.0,
        "sharpen": 3.0,
    }


def reference(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    """The paper's network and schedule."""
    few = len(env.possible_agents) <= 3
    settings: Settings = {
        "iterations": 5_000 if few else 50_000,
        "score_every": 100 if few else 1_000,
        "score_games": 8_192 if hasattr(type(env), "twin") else 500,
        "batch_size": 32,
        "width": 128,
        "depth": 2,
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
    settings |= {"outside": "wait"} if "turn" in given else {}
    return settings | ({"message_epsilon": 0.05} if algorithm == "RIAL" else {})


def settings_for(algorithm: str, env: Any, preset: str, given: Mapping[str, Any]) -> Settings:
    """The env's channel, the preset's settings, and then those `given`."""
    recipe = resolve_name(PRESETS[one_of("preset", preset, PRESETS)])
    check_is_parallel(env)
    given = {**given, **_channel_settings(algorithm, env, given)}
    settings: Settings = {"outside": "skip"} if "turn" in given else {}
    settings |= recipe(algorithm, env, given)
    if not given.get("keep_best", True):
        settings.pop("tryouts", None)
    return settings | given


def _channel_settings(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    """The channel that the env and the arguments declare, once play has borne it out."""
    sizes, hears = given.get("num_messages"), given.get("hears") or None
    named = {str(agent): agent for agent in env.possible_agents}  # a config holds names as text
    if isinstance(sizes, Mapping):
        sizes = {named.get(agent, agent): size for agent, size in sizes.items()}
    if isinstance(hears, tuple | list) and all(len(link) == 3 for link in hears):
        triples, hears = hears, {}
        for listener, speaker, column in triples:
            hears.setdefault(named.get(listener, listener), {})[named.get(speaker, speaker)] = (
                column
            )
    with running.kept(env):
        channel = channel_of(env, sizes, hears)
    if channel is None:
        raise ValueError(
            f"{algorithm} needs num_messages for {env}, whose actions it reads as message * "
            "num_actions + action; give num_messages=1 if there is no channel, or add one with "
            "metarl_envs.wrappers.AddChannel"
        )
    if given.get("mute") and not channel.num_messages:
        raise ValueError("mute=True has nothing to mute, since no agent has more than one message")
    if algorithm == "DIAL" and channel.num_messages and not channel.hears:
        raise ValueError(
            f"DIAL must know where each message shows one-hot in the observations of {env}; give "
            "hears={listener: {speaker: column}}. RIAL needs only num_messages"
        )
    each = {str(agent): channel.num_messages.get(agent, 1) for agent in env.possible_agents}
    alike = len(set(each.values())) == 1
    settings: Settings = {
        "num_messages": max(each.values()) if alike else each,
        "hears": () if links(channel) == links(own_channel(env)) else links(channel),
    }
    if channel.turn is not None and "turn" not in given:
        settings["turn"] = channel.turn
    columns = {column for *_, column in links(channel)}
    if alike and len(columns) == 1 and max(each.values()).bit_count() == 1:
        settings["toggle_column"] = min(columns)
    elif given.get("toggle") and channel.num_messages:
        raise ValueError(
            "toggle=True needs messages of whole bits that all agents send and hear in one "
            f"place, which {env} does not declare"
        )
    return settings


def own_channel(env: Any) -> Channel | None:
    return channel if isinstance(channel := getattr(env, "channel", None), Channel) else None


def links(channel: Channel | None) -> tuple[tuple[str, str, int], ...]:
    """`channel.hears`, as a config holds it."""
    hears = {} if channel is None else channel.hears
    return tuple((str(a), str(b), at) for a, columns in hears.items() for b, at in columns.items())


def stated_length(env: Any) -> int | None:
    steps = getattr(env.unwrapped, "max_cycles", None)
    return steps if isinstance(steps, int) and steps > 0 else None


def check_is_parallel(env: Any) -> None:
    if isinstance(env, AECEnv):
        raise TypeError(
            "RIAL and DIAL need a PettingZoo ParallelEnv, got an AEC env; "
            "use its parallel_env(), or pettingzoo.utils.aec_to_parallel(env)"
        )
    if not isinstance(env, ParallelEnv):
        raise TypeError(
            "RIAL and DIAL need a PettingZoo ParallelEnv, such as "
            f"lewis_v0.parallel_env(); got {type(env).__name__}"
        )
    if not getattr(env, "possible_agents", None):
        raise ValueError(f"RIAL and DIAL need the env's possible_agents, and {env} has none")
