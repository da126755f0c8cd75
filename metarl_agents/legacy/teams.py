"""Runs of RIAL and DIAL in formats 1 and 2. Their team acts as it did, and trains on from there."""

from typing import Any

import numpy as np

from metarl_envs.adapters.spaces import picture_scales

_SEARCH = "it is part of preset='search'"
_GONE = "leave it out"
REMOVED = {
    "tryouts": "it is now restarts",
    "keep_best": "give selection='best' or selection='last'",
    "outside": "give turn=None for 'act', and clock=0 for 'wait'",
    "code": "give unit='dru' for 'bits', and unit='gumbel' for 'symbols'",
    "standardise": "DIAL standardises unless signalling=0",
    "explorations": "give epsilon, whose default now follows the length of the games",
    "scale_pictures": "pictures are always scaled; to undo that, multiply in an encoder=",
    "team_value": "only DIAL has it",
    "dropout": "put dropout in an encoder=",
    **dict.fromkeys(("tryout_epochs", "tryout_share"), "a restart is a sixteenth of the run"),
    **dict.fromkeys(("decay_from", "decay_to"), "rates fall under Adam, and not under RMSProp"),
    **dict.fromkeys(("toggle", "toggle_column", "habits", "message_spread", "retreat"), _SEARCH),
    **dict.fromkeys(("agent_number", "exact_scores"), _SEARCH),
    **dict.fromkeys(("blind_epochs", "plain_tryouts", "stop_when_sure", "push_epochs"), _GONE),
    **dict.fromkeys(("observation_scale", "duelling", "double_q", "momentum", "warm_up"), _GONE),
    **dict.fromkeys(("max_gradient_norm", "message_gain", "sharpen"), _GONE),
}

_ADDED_IN_FORMAT_2 = {
    "turn": 0,
    "toggle_column": 1,
    "observation_scale": 1.0,
    "layer_norm": False,
    "duelling": False,
    "team_value": False,
    "scale_returns": False,
    "signalling": 0.0,
    "optimizer": "rmsprop",
    "exact_scores": True,
    "crowding": 0.0,
    "code": "bits",
    "standardise": False,
}


def _in_format_2(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Format 1 saw pictures unscaled, and had a `max_steps` whether asked for or not."""
    if version > 1:
        return settings
    foreign = settings.get("outside", "act") == "act"
    asked = foreign and settings.get("max_steps") not in (1_000, settings.get("clock"))
    settings = _ADDED_IN_FORMAT_2 | settings | {"scale_pictures": not foreign}
    return settings | ({} if asked else {"max_steps": None})


def upgrade_settings(algorithm: str, settings: dict[str, Any], version: int) -> dict[str, Any]:
    """A setting that a hand-edited file lacks stays absent."""
    old = _in_format_2(settings, version)
    new = {name: value for name, value in old.items() if name not in REMOVED}
    if algorithm == "dial":
        new.pop("crowding", None)
        new["team_value"] = old.get("team_value", True)
    if old.get("outside") == "act":
        new["turn"] = None
    if old.get("toggle") or (old.get("exact_scores") and old.get("tryouts")):
        new["selection"] = "search"
    elif not old.get("keep_best", True):
        new["selection"] = "last"
    if "tryouts" in old:
        room = old.get("iterations", 0) * old.get("tryout_share", 0.8) + 1e-6
        new["restarts"] = min(old["tryouts"], int(room) // old.get("tryout_epochs", 400))
    if old.get("optimizer") == "rmsprop" and old.get("decay_to", 0.1) < 1:
        new["optimizer"] = "adam"  # which is what RMSProp came to, with its warm-up and decay
    if algorithm == "dial" and "code" in old:
        new["unit"] = "dru" if old["code"] == "bits" else "gumbel"
    if algorithm == "dial" and "standardise" in old:
        new["signalling"] = max(old.get("signalling", 0), 0.01) if old["standardise"] else 0.0
    return new


def upgrade_state(
    agent: Any, state: dict[str, Any], settings: dict[str, Any], version: int
) -> dict[str, Any]:
    old, layout = _in_format_2(settings, version), agent.layout
    team = {name[5:]: value for name, value in state.items() if name.startswith("team.")}
    weights = _from_format_1(team, layout.observation_size) if version == 1 else team
    plain = bool(weights.pop("plain", False))
    new = {name: value.clone() for name, value in agent.network.state_dict().items()}
    for name, value in weights.items():
        if name.endswith("norm.moments") and name not in new:
            new[name[:-7] + "running_mean"], new[name[:-7] + "running_var"] = value
        elif name.count(".") == 3 and ".embedding.weight" in name:
            first = 0 if old["agent_number"] else len(layout.agents)  # it had no columns for them
            new[name].zero_()[:, first : first + value.shape[1]] = value
        elif name.count(".") == 3 and ".output." in name:
            if old["duelling"]:  # its last output was added to every Q-value
                value, shared = value[:-1].clone(), value[-1]
                value[: layout.num_actions if "channel_noise" in old else None] += shared
            new[name].zero_()[: len(value)] = value  # a silent team had no output for its message
        elif not (plain and name.startswith("standardiser.")):  # a plain team did not use it
            new[name] = value

    own_encoder = "members.0.encoder.1.weight" in weights
    scales = np.where(layout.hearing() | own_encoder, 1, old["observation_scale"])
    for spaces in layout.spaces[:1] if not old["scale_pictures"] else ():
        scales[: spaces.input_size] *= picture_scales(spaces.observations)
    new["scales"] = new["scales"].new_tensor(scales)
    new["later_steps"].fill_(1)

    numbers = list(range(len(layout.agents))) if old["agent_number"] else [0] * len(layout.agents)
    return {
        "team": new,
        "layout": {
            "numbers": numbers,
            "skips": old["outside"] == "skip",
            "masked": state.get("masked", False),
            "toggle": old["toggle_column"] if old["toggle"] and layout.num_messages > 1 else None,
        },
        "restarts": agent.restarts.state_dict()
        | {"number": agent.restarts.count, "best_is_quiet": plain}
        | {"best_return": state["best_return"], "solved": state["optimal"]},
        "scale": {key: value for key, value in state.get("scale", {}).items() if key != "highest"},
    }


def _from_format_1(team: dict[str, Any], seen: int) -> dict[str, Any]:
    """There a weight was (networks, inputs, outputs), and one embedding took all inputs."""
    layers = {"observation": "encoder.layer", "observation_norm": "encoder.norm"}
    weights: dict[str, Any] = {}
    for name, members in team.items():
        layer, _, part = name.rpartition(".")
        place = f"{layers.get(layer, layer)}.{part}"
        if layer.startswith("gru"):
            number, side = layer[3:].split(".")
            place = f"cells.{number}.{part}_{side[0]}h"
        for member, own in enumerate(members):
            flat = part == "bias" or (part == "weight" and layer.endswith("norm"))
            parts = {place: own[0] if flat else own if part == "moments" else own.T}
            if name == "embedding.weight":
                parts = {"encoder.embedding.weight": own[:seen].T, name: own[seen:].T}
            weights |= {f"members.{member}.{key}": value for key, value in parts.items()}
    return weights
