"""`load`: a run folder or a shipped agent, ready to act or train on."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

from metarl_agents.identity import changed_values, first_few
from metarl_agents.registry import Algorithm, find_algorithm, registered, shipped_agents
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.description import describe_env, in_full
from metarl_agents.runs.environments import env_of
from metarl_agents.runs.folder import CHECKPOINT, CONFIG, read_run
from metarl_agents.runs.modules import same_layers, split_modules
from metarl_agents.runs.record import RunRecord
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
    resume: bool = False,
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
        resume: Take `env` although it differs from that of training. The record notes it.
        modules: Those that it was trained with, such as `policy=Mine()`. They get its weights.
    """
    folder = _find(source)
    stored = read_run(folder)
    found = _algorithm(stored.record, algorithm, folder)
    given, others = split_modules(found, modules)
    own = inspect.signature(found.trainer.__init__).parameters  # a subclass's, if it has any
    for name in sorted(others.keys() - own):
        raise TypeError(f"load takes no {name}: a run keeps the settings that it began with")
    _check_modules(stored.record.modules, given, folder)
    lanes = stored.record.lanes if lanes is None else lanes
    envs = EnvSource(env_of(stored) if env is None else env, lanes, workers)
    with blaming(folder / CONFIG):
        config = stored.record.config(found)
    if "device" in setting_names(config):
        config = replace(config, device=device)
    changes = in_full(stored.record.env).changes(in_full(describe_env(envs.env)), doubts=False)
    if changes and not resume:
        raise ValueError(
            f"{folder} was trained on another env ({first_few(changes)}); pass the env that it was "
            "trained on, or none, or give resume=True to take this one all the same"
        )
    agent = found.make(envs, config, given | others)
    run, now = agent._run, agent.record
    for name, label in stored.record.modules.items():
        if not same_layers(label, now.modules[name]):
            raise ValueError(f"the {name} of {folder}, {label}, had other layers than this one")
    arguments = {k: v for k, v in stored.record.checksums.items() if k.startswith("the argument")}
    if (other := changed_values(arguments, now.checksums)) and not resume:
        raise ValueError(f"{folder}: {first_few(other)}; give it to load too, or resume=True")
    with blaming(folder / CHECKPOINT):
        run.restore(stored)
    if changes:
        run.adopt(now)
    elif not stored.record.env.kinds:  # an older format did not say what the inputs mean
        learned = replace(run.record.env, kinds=now.env.kinds, transforms=now.env.transforms)
        run.record = replace(run.record, env=learned)
    return agent
