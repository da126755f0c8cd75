"""`metarl watch`."""

import io
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import tyro
from pettingzoo.utils import BaseParallelWrapper
from PIL import Image

from metarl_agents.cli.entries import OwnCode, resolve_agent
from metarl_agents.cli.flags import Maybe, Pairs, read_pairs, read_value
from metarl_agents.cli.outputs import prepare_output
from metarl_agents.cli.request import env_source
from metarl_agents.importing import import_object
from metarl_agents.interface import Spec
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import play_games
from metarl_agents.rl.rollouts import TaskEnvs
from metarl_agents.rl.tasks import horizon_of
from metarl_agents.runs.environments import can_rebuild, make_env
from metarl_agents.runs.settings import as_keywords
from metarl_envs.checks import fits, real, whole
from metarl_envs.files import atomic_write, expanded
from metarl_envs.limits import MAX_HORIZON
from metarl_envs.streams import generator

_USUAL_SECONDS = 20


def watch(
    run: Annotated[str, tyro.conf.arg(metavar="RUN")],
    /,
    *,
    out: Maybe[Path] = None,
    episodes: Maybe[int] = None,
    seed: int = 0,
    fps: Maybe[float] = None,
    env: Maybe[str] = None,
    env_args: Pairs = [],  # noqa: B006  (tyro appends to a copy)
    algorithm: Maybe[str] = None,
    modules: Pairs = [],  # noqa: B006
) -> None:
    """Write a GIF of a trial on a test task, or of a team's game.

    Args:
        run: A run folder or a shipped agent.
        out: The GIF to write. By default NAME.gif, here.
        episodes: By default one game, or a trial as in training, or MAML's round and one more.
        seed: Seeds the task, the env and the actions.
        fps: Frames a second. By default the env's, or more if it would last over 20 seconds.
        env: An id, FILE.py:ID or FILE.py:FUNCTION, which is given render_mode="rgb_array".
            By default the env of training.
        env_args: Arguments of the env.
        algorithm: The class, as FILE.py:CLASS, of a run of your own algorithm.
        modules: The networks of a run that had its own, as in encoder=mine.py:Net.
    """
    rng = generator(whole("--seed", seed, 0), "watch")
    if fps is not None:
        real("--fps", fps, 0.1, 50)
    if episodes is not None:
        whole("--episodes", episodes, 1, MAX_HORIZON)
    agent = resolve_agent(run, OwnCode(algorithm, read_pairs("--modules", modules, import_object)))
    if not hasattr(agent, "record") or not (hasattr(agent, "team") or hasattr(agent, "player")):
        raise ValueError(f"{run} is not a trained team, nor a run that plays trials")
    path = prepare_output(out or f"{expanded(run).resolve().name}.gif", ".gif")

    with closing(_env(run, agent, env, read_pairs("--env-args", env_args, read_value))) as shown:
        agent.check_inputs(shown)
        with agent.acting(shown):
            play = _games if hasattr(agent, "team") else _trial
            frames, returns = play(agent, shown, episodes, rng)
        usual = max(shown.metadata.get("render_fps", 1), len(frames) / _USUAL_SECONDS)

    gif, milliseconds = io.BytesIO(), 1000 / (fps or min(usual, 50))
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    atomic_write(path, gif.getvalue())
    print(f"{path}: {len(frames):,} frames; returns {', '.join(f'{x:.4g}' for x in returns)}")


def _env(run: str, agent: Any, name: str | None, arguments: dict[str, Any]) -> Any:
    record = agent.record.env
    if name is None and not can_rebuild(record):
        raise ValueError(f"{run} was trained on {record}; name it with --env")
    maker = record.id if name is None else env_source(name)
    if maker == record.id:
        arguments = as_keywords(record.arguments) | arguments
    return make_env(maker, arguments | {"render_mode": "rgb_array"})


class _Filming:
    """A wrapper of either API that keeps a frame after each reset and step."""

    env: Any
    frames: list[Image.Image]

    def reset(self, **keywords: Any) -> Any:
        return self._filmed(self.env.reset(**keywords))

    def step(self, action: Any) -> Any:
        return self._filmed(self.env.step(action))

    def _filmed(self, result: Any) -> Any:
        frame = self.env.render()
        if np.ndim(frame) != 3:
            raise ValueError(f"with render_mode='rgb_array', render() gave {frame!r:.60}")
        fits("the frames (give fewer --episodes)", (len(self.frames) + 1) * frame[..., 0].size)
        self.frames.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))
        return result


class _FilmedEnv(_Filming, gym.Wrapper[Any, Any, Any, Any]):
    pass


class _FilmedGame(_Filming, BaseParallelWrapper):  # type: ignore[misc,type-arg]
    pass


def _trial(agent: Any, env: Any, episodes: int | None, rng: np.random.Generator) -> Any:
    config, filmed = agent.config, _FilmedEnv(env)
    filmed.frames = []
    episodes = episodes or getattr(config, "trial_episodes", None) or config.episodes + 1
    envs = TaskEnvs(EnvSource(filmed, lanes=1), config.scale_actions)
    tasks = envs.sample_tasks(1, rng, "test")
    spec = Spec(env.observation_space, env.action_space, horizon_of(env), episodes, 1)
    shown = {"tasks": tasks} if getattr(agent, "sees_task", False) else {}
    player = agent.player(spec, rng, **shown)
    envs.spaces = player.spaces
    played = envs.play(tasks, player.actor, rng, 1, episodes, config.max_steps)
    return filmed.frames, played.episode_returns().ravel()


def _games(agent: Any, env: Any, episodes: int | None, rng: np.random.Generator) -> Any:
    team, filmed = agent.team(), _FilmedGame(env)
    filmed.frames = []
    games = Games.for_team(team, EnvSource(filmed, lanes=1), episodes or 1)
    return filmed.frames, play_games(team, games, rng).returns
