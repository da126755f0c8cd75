"""Frames for the three render modes. They show the spectator more than any agent sees."""

from typing import Any

import gymnasium as gym

from metarl_envs.checks import one_of

METADATA: dict[str, Any] = {"render_modes": ["ansi", "human", "rgb_array"], "render_fps": 1}


def checked_mode(mode: str | None) -> str | None:
    return None if mode is None else one_of("render_mode", mode, METADATA["render_modes"])


def frame(mode: str | None, scene: Any) -> Any:
    if mode == "rgb_array":
        return scene.picture()
    if mode == "ansi":
        return scene.text()
    if mode == "human":
        print(scene.text())
    else:
        gym.logger.warn("render() shows nothing unless the env is made with a render_mode")
    return None
