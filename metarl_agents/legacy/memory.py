"""RL² and RL³ runs of format 2."""

from typing import Any

REMOVED: dict[str, str] = {}

_DEFAULTS: dict[str, dict[str, Any]] = {
    "rl2": {"iterations": 300, "memory_size": 64, "learning_rate": 0.01, "min_randomness": 0.6},
    "rl3": {"iterations": 50, "learning_rate": 0.015, "min_randomness": 0.0},
}
_LAYERS = {
    "rl2": {"encoder": "embedding"},
    "rl3": {"encoder": "to_memory", "features": "embedding"},
}


def upgrade_settings(algorithm: str, settings: dict[str, Any], version: int) -> dict[str, Any]:
    if settings.get("decay_iterations") == settings.get("iterations"):
        settings["decay_iterations"] = None
    return _DEFAULTS[algorithm] | ({"slots": 0} if algorithm == "rl2" else {}) | settings


def upgrade_state(
    agent: Any, state: dict[str, Any], old_settings: dict[str, Any], version: int
) -> dict[str, Any]:
    names = _LAYERS["rl3" if agent.any_size else "rl2"] | {"cooling": "inverse_temperature"}

    def renamed(key: str, depth: int) -> str:
        parts = key.split(".")
        parts[depth] = names.get(parts[depth], parts[depth])
        return ".".join(parts)

    policy = {renamed(key, 0): value for key, value in state["policy"].items()}
    optimiser = {renamed(key, 1): value for key, value in state.get("optimiser", {}).items()}
    if not agent.spaces.choices:  # Today's network has more inputs, whose weights start at 0.
        from torch.nn.functional import pad  # settings are read without torch

        for part, prefix in (policy, ""), (optimiser, "mean."), (optimiser, "square."):
            if (key := f"{prefix}embedding.weight") in part:
                part[key] = pad(part[key], (0, agent.policy.seen_size))
    return {"policy": policy, "extras": {}, "optimiser": optimiser, "scales": state["scales"]}
