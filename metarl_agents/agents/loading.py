"""`load`: a run folder or a shipped agent, ready to act or train on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from metarl_agents.registry import Algorithm, find_algorithm, registered, shipped_agents
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.environments import check_same_env, env_of
from metarl_agents.runs.folder import CHECKPOINT, CONFIG, read_run
from metarl_agents.runs.modules import same_layers, split_modules
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.run import Run
from metarl_agents.runs.settings import setting_names
from metarl_envs.checks import one_of
from metarl_envs.files import StrPath, blaming, expanded


def _find(source: StrPath) -> Path:
    shipped, path = shipped_agents(), expanded(source)
    if source in shipped:
        return shipped[str(source)]
    if path.is_file():
        raise NotADirectoryError(f"{path} is a file; give the run folder itself")
    if not path.exists():
        folders = sorted(str(config.parent) for config in path.parent.glob("*/config.json"))
        try:
            one_of("run folder or shipped agent", str(source), [*shipped, *folders[:20]])
        except ValueError as error:
            raise FileNotFoundError(str(error)) from None
    return path


def _algorithm(record: RunRecord, given: Any, folder: Path) -> Algorithm:
    algorithm = registered(record.algorithm) if given is None else find_algorithm(given)
    if algorithm is None:
        raise ValueError(
            f"{folder} was trained by {record.algorithm!r}, whose code a folder does not hold; "
            "give the class, as load(path, algorithm=Mine) or --algorithm FILE.py:Mine"
        )
    if algorithm.name != record.algorithm:
        raise ValueError(f"{folder} was trained by {record.algorithm}, not by {algorithm.name}")
    return algorithm


def _check_modules(stored: dict[str, str], given: dict[str, Any], folder: Path) -> None:
    for name in stored.keys() - given:
        raise ValueError(
            f"{folder} was trained with a {name} of your own ({stored[name]}), whose code a folder "
            f"does not hold; pass one like it, as load(path, {name}=...) or "
            f"--modules {name}=FILE.py:NAME"
        )
    for name in given.keys() - stored:
        raise ValueError(f"{folder} was trained without {name}=; leave it out")


def load(
    source: StrPath,
    env: Any = None,
    *,
    algorithm: Any = None,
    device: str = "cpu",
    lanes: int | None = None,
    workers: int = 1,
    **modules: Any,
) -> Any:
    """Open a run folder, or a shipped agent by name, as an agent of the class that trained it.

    A shipped name comes first; write `./name` for a folder that is called the same.

    Args:
        source: The folder or the name.
        env: The env, or a function that makes it. An agent that was trained on a wrapped or
            third-party env acts without it, but needs it to train further.
        algorithm: The class, if it is your own.
        device: The torch device.
        lanes: The most envs that are played at once; by default as in training.
        workers: Processes to play them in, if `env` is a function.
        modules: Those that it was trained with, such as `policy=Mine()`. They get its weights.
    """
    folder = _find(source)
    stored = read_run(folder)
    found = _algorithm(stored.record, algorithm, folder)
    given, others = split_modules(found, modules)
    if others:
        raise TypeError(f"load takes no {min(others)}: a run keeps the settings that it began with")
    _check_modules(stored.record.modules, given, folder)
    moved = {"device": device} if "device" in setting_names(found.config) else {}
    lanes = stored.record.lanes if lanes is None else lanes
    envs = EnvSource(env_of(stored) if env is None else env, lanes, workers)
    if env is not None or stored.behaviours:
        check_same_env(stored, envs, folder)
    record = replace(stored.record, settings=stored.record.settings | moved)
    with blaming(folder / CONFIG):
        record.config(found)
    run = Run(found, replace(record, lanes=lanes and envs.lanes), envs, given)
    for name, label in stored.record.modules.items():
        if not same_layers(label, run.record.modules[name]):
            raise ValueError(f"the {name} of {folder}, {label}, had other layers than this one")
    with blaming(folder / CHECKPOINT):
        run.restore(stored)
    # Its weights came from the code that it was trained with, whatever that is now.
    run.record = replace(run.record, modules=stored.record.modules, code=stored.record.code)
    agent = object.__new__(found.agent)
    agent._run = run
    return agent
