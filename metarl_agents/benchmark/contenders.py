"""From what a caller gives as an agent to what plays, and to what its result says about it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from metarl_agents.baselines import BASELINES, Baseline, fitting
from metarl_agents.benchmark import control
from metarl_agents.benchmark.digests import as_scalar, digest
from metarl_agents.benchmark.fingerprints import Fingerprint
from metarl_agents.benchmark.plans import Suite
from metarl_agents.benchmark.suites import find_suite
from metarl_agents.benchmark.teams import Scrambled
from metarl_agents.interface import Trained, meets
from metarl_agents.registry import ALGORITHMS, shipped_agents
from metarl_agents.rl.envs import EnvSource
from metarl_envs.checks import one_of

BUILT_IN = (*BASELINES, control.NAME)


def built_in_agents(suite: str | Suite) -> list[str]:
    """The baselines that play this suite, and its usual control."""
    suite = find_suite(suite)
    return [*_baselines(suite.source("test")), *suite.controls()]


def _baselines(source: EnvSource) -> list[str]:
    """All but `random` know an env's rules, which only an untouched env of ours is sure to keep."""
    return fitting(source.env) if source.is_native else ["random"]


def name_of(agent: Any) -> str:
    """The default name in tables."""
    if isinstance(agent, Scrambled):
        return f"{name_of(agent.team)}, scrambled"
    if isinstance(agent, str | partial):
        return agent if isinstance(agent, str) else name_of(agent.func)
    names = (getattr(agent, attribute, None) for attribute in ("name", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(agent).__name__)


@dataclass
class Contender:
    """An agent, and the fields of its result that do not depend on how it plays."""

    agent: Any
    settings: dict[str, Any]
    facts: dict[str, Any] = field(default_factory=dict)
    statistics: Mapping[str, Any] = field(default_factory=dict)
    ours: bool = True
    """Whether it is known to keep nothing from task to task, so that any process may play it."""
    fingerprint: Fingerprint | None = None
    """Of an agent that cannot tell its own settings."""

    def described(
        self, settings: Mapping[str, Any] | None, training_seed: int | None
    ) -> dict[str, Any]:
        """The fields. What the caller states takes the place of what was found."""
        facts, found = {"training_seed": None, **self.facts}, dict(self.settings)
        if training_seed is not None:
            facts["training_seed"] = training_seed
        if (seen := self.fingerprint) is not None:
            facts |= {"weights": digest([seen.weights, seen.values])[:8], "code": seen.code}
            if settings is None:
                found |= _arguments(self.agent)
        return {**facts, "settings": found | _as_settings(settings or {})}

    def forget_state(self) -> None:
        """After playing: what that changed in the agent is no setting."""
        if self.fingerprint is not None:
            inner = self.agent.team if isinstance(self.agent, Scrambled) else self.agent
            self.fingerprint.without_state(Fingerprint(inner))


def _arguments(agent: Any) -> dict[str, Any]:
    """The plain arguments of a `partial`."""
    if isinstance(agent, Scrambled):
        return _arguments(agent.team)
    if not isinstance(agent, partial):
        return {}
    passed = {f"argument {i}": value for i, value in enumerate(agent.args)} | agent.keywords
    return {key: plain for key, value in passed.items() for plain in as_scalar(value)}


def _as_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    def plain(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return _as_settings(value)
        if isinstance(value, list | tuple):
            return [plain(key, each) for each in value]
        if not (scalar := (value,) if isinstance(value, str) else as_scalar(value)):
            raise TypeError(f"settings must be numbers, text or lists, but {key} is {value!r:.60}")
        return scalar[0]

    return {str(key): plain(key, value) for key, value in settings.items()}


def contender(agent: Any, name: str, suite: Suite, source: EnvSource, seed: int) -> Contender:
    """Refuses a baseline that does not fit, and a trained agent whose inputs would be others."""
    if isinstance(agent, Scrambled):
        inner = contender(agent.team, name, suite, source, seed)
        inner.agent, inner.settings["messages"] = Scrambled(inner.agent), "scrambled"
        return inner
    if isinstance(agent, str | os.PathLike):
        if _built_in(os.fspath(agent)) == control.NAME:
            return Contender(suite.untrained(seed), {"algorithm": control.NAME})
        agent = BASELINES[os.fspath(agent)]
    if isinstance(agent, Baseline):
        return _of_baseline(agent, suite, source)
    if meets(agent, Trained):
        return _of_trained(agent, name, source)
    if isinstance(agent, type) and hasattr(agent, "learn") and not hasattr(agent, "act"):
        raise TypeError(f"give a trained {name_of(agent)}, not the class")
    return Contender(
        agent, {"algorithm": name_of(agent)}, ours=False, fingerprint=Fingerprint(agent)
    )


def _built_in(name: str) -> str:
    if name not in BUILT_IN and (name in shipped_agents() or Path(name, "config.json").exists()):
        raise ValueError(f"{name} is a trained agent; pass load({name!r})")
    return one_of("agent", name, BUILT_IN)


def _of_baseline(agent: Baseline, suite: Suite, source: EnvSource) -> Contender:
    if agent.name in BASELINES and agent.name not in (names := _baselines(source)):
        others = ", ".join([*names, control.NAME])
        raise ValueError(f"{agent.name} does not play {suite.name}; these do: {others}")
    return Contender(agent, {"algorithm": agent.name, **agent.settings_on(source.env, suite.name)})


def _of_trained(agent: Trained, name: str, source: EnvSource) -> Contender:
    try:
        shift = agent.check_inputs(source.env)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    env, seed = agent.record.env, agent.config.seed
    arguments = ", ".join(f"{key}={value!r}" for key, value in env.arguments.items())
    facts = {
        "training_seed": seed if isinstance(seed, int) and seed >= 0 else None,
        "trained_on": f"{env} ({arguments})" if arguments else str(env),
        "env_steps": agent.env_steps,
        "shift": shift,
        "weights": digest(_acting_state(agent.trainer))[:8],
    }
    ours = agent.record.algorithm in ALGORITHMS and not getattr(agent.record, "modules", None)
    return Contender(agent, _as_settings(agent.method()), facts, agent.statistics(), ours)


def _acting_state(trainer: Any) -> dict[str, Any]:
    """What a slim copy of a run keeps too."""
    spare = tuple(getattr(trainer, "training_only", ()))
    return {key: value for key, value in trainer.state_dict().items() if not key.startswith(spare)}
