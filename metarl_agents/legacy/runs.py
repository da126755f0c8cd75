"""Run folders of formats 1 and 2 in today's terms. Each family of algorithms has its own file."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from metarl_agents.identity import checksum
from metarl_agents.registry import ALGORITHMS, Algorithm

_FAMILIES = {
    **dict.fromkeys(("maml", "meta-sgd", "anil", "cavia", "promp"), "maml"),
    **dict.fromkeys(("rl2", "rl3"), "memory"),
    **dict.fromkeys(("rial", "dial"), "teams"),
}


def _family(algorithm: Algorithm) -> Any:
    name = _FAMILIES.get(algorithm.parent or "")
    return name and import_module(f"metarl_agents.legacy.{name}")


def upgrade_record(body: Mapping[str, Any], version: int) -> dict[str, Any]:
    """`config.json`, but for its settings. Neither format kept checksums of files or of the env."""
    body = dict(body)
    code, plans = body.pop("code", None), body.pop("earlier_plans", [])
    body["resumed"] = [
        {"iteration": plan["until"], "changes": [f"iterations was {plan['iterations']}"]}
        for plan in plans
    ]
    body["checksums"] = {"code": code} if code else {}
    body.setdefault("began_in_format", version)
    if not isinstance(env := body.get("env"), dict):
        return body
    ours = str(env.get("id")).startswith("metarl/") and env.get("rebuildable", True)
    if not ours or body.get("modules") or body.get("algorithm") not in ALGORITHMS:
        body["sources"] = {"a run of an earlier release": None}
    if isinstance(env.get("arguments"), dict) and env["arguments"].get("mnist"):
        body["env"] = env | {"data": {"mnist": None}}
    return body


def upgrade_header(header: dict[str, Any], arrays: Mapping[str, Any], version: int) -> None:
    """A checkpoint's header, in place."""
    if version == 1:
        header["values"] |= {name: {"$tensor": name} for name in arrays}
        header |= {"env_steps": 0, "curves": ()}
    # Format 2 told envs apart by traces of play. Their sizes still keep results from being pooled.
    played = [
        (
            each["constants"],
            [f"{np.abs(t).mean():.2g}" for t in each["traces"].values() if not t[1:]],
        )
        for each in header.pop("behaviours", ())
    ]
    checksums = {"as played": checksum(played)} if played else {}
    if version == 2:  # format 1 did not note the dtype of a Discrete space
        checksums["the spaces"] = checksum(header["spaces"])
    header["record"]["env"]["checksums"] = checksums
    # Actions were scaled only if every bound was finite.
    actions, settings = header["spaces"].get("pair", [0, 0])[1] or {}, header["record"]["settings"]
    if "scale_actions" in settings and any(
        np.isinf(actions.get(k, 0)).any() for k in ("low", "high")
    ):
        settings["scale_actions"] = False


def upgrade_settings(algorithm: Algorithm, settings: dict[str, Any], version: int) -> Any:
    """Today's settings for an older run. Those of a user's own `Config` stay as they are."""
    if family := _family(algorithm):
        return family.upgrade_settings(algorithm.parent, dict(settings), version)
    return settings


def upgrade_state(
    algorithm: Algorithm, agent: Any, state: dict[str, Any], settings: dict[str, Any], version: int
) -> Any:
    """Today's state for that of an older run, which had those `settings`."""
    if family := _family(algorithm):
        return family.upgrade_state(agent, state, dict(settings), version)
    return state


def named_without_digest(records: Iterable[Any]) -> bool:
    """Whether a sweep's folder with these runs is of format 1, whose names never had one."""
    return any(record.began_in_format == 1 for record in records)


def refuse_removed(algorithm: Algorithm, names: set[str]) -> None:
    """Give the upgrade step of a setting that an earlier release had."""
    removed = getattr(_family(algorithm), "REMOVED", {}) if names else {}
    for name in sorted(names & removed.keys()):
        raise ValueError(f"{algorithm.title} no longer has the setting {name}: {removed[name]}")
