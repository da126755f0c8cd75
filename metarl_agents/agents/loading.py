"""`load`: a run folder or a shipped agent, ready to act or train on."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl_agents.registry import shipped_agents
from metarl_agents.runs.environments import env_of
from metarl_agents.runs.folder import CHECKPOINT, read_run
from metarl_agents.runs.run import Run
from metarl_envs.checks import one_of
from metarl_envs.files import StrPath, blaming, expanded

if TYPE_CHECKING:
    pass


from metarl_agents.agents.base import Agent
from metarl_agents.agents.maml import MAML
from metarl_agents.agents.teams import DIAL, RIAL

_AGENTS: dict[str, type[Agent]] = {cls.algorithm: cls for cls in (MAML, RIAL, DIAL)}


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


def load(source: StrPath, env: Any = None, *, device: str = "cpu") -> Any:
    """Open a run folder, or a shipped agent by name, as a `MAML`, `RIAL` or `DIAL`.

    An agent trained on a wrapped or third-party env acts without it, but needs it as `env` to
    train further. A shipped name comes first; write `./name` for a folder that is called the same.
    """
    folder = _find(source)
    stored = read_run(folder)
    record = replace(stored.record, settings={**stored.record.settings, "device": device})
    run = Run(record, env_of(stored, env, folder))
    with blaming(folder / CHECKPOINT):
        run.restore(stored)
    agent = object.__new__(_AGENTS[record.algorithm])
    agent._run = run
    return agent
