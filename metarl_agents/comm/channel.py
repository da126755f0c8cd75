"""An env's channel as the settings of a team. This module does not import torch."""

from collections.abc import Mapping
from typing import Any

from metarl_agents.rl import running
from metarl_agents.rl.channels import channel_of
from metarl_agents.rl.games import check_parallel
from metarl_envs.checks import whole
from metarl_envs.games.channel import Channel
from metarl_envs.limits import MAX_ACTIONS


def channel_settings(config: Any, env: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The channel that the env and the `given` settings declare, once play has borne it out."""
    check_parallel(env)
    own, sizes, hears = own_channel(env), given.get("num_messages"), given.get("hears") or None
    with running.kept(env):
        channel = channel_of(env, *by_agent(env.possible_agents, sizes, hears)) or Channel({})
    if own.num_messages and not channel.num_messages:
        raise ValueError(
            f"{env} has a channel, so num_messages={sizes} would let its messages pass as actions; "
            "for a team that says nothing, give mute=True"
        )
    if given.get("mute") and not (channel.num_messages or config.sends_vectors):
        raise ValueError(
            "mute=True has nothing to mute, since the env declares no channel; give num_messages"
        )
    if config.needs_hears and channel.num_messages and not (channel.hears or given.get("mute")):
        raise ValueError(
            f"{config.algorithm} must know where each message shows one-hot in the observations "
            f"of {env}; give hears={{listener: {{speaker: column}}}}. RIAL needs only num_messages"
        )
    if getattr(env, "anonymous", False) and not given.get("share_parameters", True):
        raise ValueError(
            f"the agents of {env} must not know their own numbers, so they share parameters"
        )
    sizes = {str(agent): channel.num_messages.get(agent, 1) for agent in env.possible_agents}
    alike = max(channel.num_messages.values(), default=None)
    return {
        "num_messages": alike if len(set(sizes.values())) == 1 else sizes,
        "hears": () if channel.hears == own.hears else _links(channel.hears),
        "turn": given.get("turn", channel.turn),
    }


def own_channel(env: Any) -> Channel:
    return channel if isinstance(channel := getattr(env, "channel", None), Channel) else Channel({})


def by_agent(agents: list[Any], sizes: Any, hears: Any) -> tuple[Any, Any]:
    """`num_messages` and `hears` as a `Channel` has them. A config holds names as text."""
    named = {str(agent): agent for agent in agents}
    if isinstance(sizes, Mapping):
        sizes = {named.get(agent, agent): size for agent, size in sizes.items()}
    if isinstance(hears, tuple | list):
        links, hears = checked_channel(None, hears)["hears"], {}
        for listener, speaker, column in links:
            columns = hears.setdefault(named.get(listener, listener), {})
            columns[named.get(speaker, speaker)] = column
    return sizes, hears


def checked_channel(sizes: Any, hears: Any) -> dict[str, Any]:
    """`num_messages` and `hears` as a config holds them."""
    if isinstance(sizes, Mapping):
        sizes = {str(a): whole(f"num_messages of {a}", n, 1, MAX_ACTIONS) for a, n in sizes.items()}
    elif sizes is not None:
        sizes = whole("num_messages", sizes, 1, MAX_ACTIONS)
    try:
        links = tuple((str(a), str(b), whole("column", column, 0)) for a, b, column in hears)
    except (TypeError, ValueError):
        raise ValueError(f"hears must hold (listener, speaker, column), got {hears!r}") from None
    return {"num_messages": sizes, "hears": links}


def _links(hears: Mapping[Any, Mapping[Any, int]]) -> list[tuple[Any, Any, int]]:
    return [(a, b, column) for a, columns in hears.items() for b, column in columns.items()]
