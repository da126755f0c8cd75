"""What results of formats 1 and 2 lack, and what they must not show."""

import hashlib
import json
from typing import Any

_ADDED = {
    2: (
        *("measure", "settings", "weights", "trained_on", "env_steps", "shift"),
        *("suite_size", "outcomes", "notes"),
    ),
    3: ("code", "random_ci95", "held_out", "lower_is_better", "measures"),
}
_MEASURES = {"trial": "total reward", "adaptation": "after 1 update", "riddle": "team reward"}


def absent_keys(version: int) -> set[str]:
    """The keys that later formats added."""
    return {key for later, keys in _ADDED.items() if later > version for key in keys}


def upgrade(values: dict[str, Any], version: int) -> dict[str, Any]:
    """The fields of a `Record`, from those that a file of this version holds.

    Format 2 gave a user's agent every value that its code could reach as `settings`, secrets
    included, and marked those settings with a checksum of its code or its weights. They are
    loaded whole, but all that is made from them shows one checksum in their place.
    """
    if version == 1:
        return {**values, "measure": _MEASURES.get(values["kind"], "")}
    settings = values["settings"]
    if version == 2 and not values["trained_on"] and {"code", "weights"} & settings.keys():
        checksum = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
        masked = {"algorithm": settings.get("algorithm"), "values": checksum}
        return {**values, "masked_settings": masked}
    return values
