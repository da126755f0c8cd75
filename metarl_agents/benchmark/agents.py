"""From what a caller gives as an agent to what plays, and to what its result says about it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from metarl_agents.baselines import BASELINES, Baseline, fitting
from metarl_agents.benchmark.digests import digest
from metarl_agents.benchmark.env_suite import Suite
from metarl_agents.benchmark.own_agents import (
    as_settings,
    code_checksum,
    held_checksums,
    passed_settings,
)
from metarl_agents.benchmark.plans import UNTRAINED
from metarl_agents.benchmark.suites import find_suite
from metarl_agents.benchmark.teams import Scrambled
from metarl_agents.identity import checksum
from metarl_agents.interface import Trained, meets
from metarl_agents.registry import ALGORITHMS, shipped_agents
from metarl_agents.rl.envs import EnvSource
from metarl_envs.checks import one_of

BUILT_IN = (*BASELINES, UNTRAINED)
_KNOW_NO_RULES = ("random", "still")


def built_in_agents(suite: str | Suite) -> list[str]:
    """The baselines that play this suite, and on an adaptation suite the untrained control."""
    suite = find_suite(suite)
    return _baselines(suite.source("test")) + ([UNTRAINED] if suite.kind == "adaptation" else [])


def _baselines(source: EnvSource) -> list[str]:
    """Most know an env's rules, which only an untouched env of ours is sure to keep."""
    return [name for name in fitting(source.env) if source.is_native or name in _KNOW_NO_RULES]


def name_of(agent: Any) -> str:
    """The default name in tables."""
    if isinstance(agent, Scrambled):
        return f"{name_of(agent.team)}, scrambled"
    if isinstance(agent, str | partial):
        return agent if isinstance(agent, str) else name_of(agent.func)
    names = (getattr(agent, attribute, None) for attribute in ("name", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(agent).__name__)


@dataclass
class DescribedAgent:
    """An agent, and the fields of its result that do not depend on how it plays."""

    agent: Any
    settings: dict[str, Any]
    facts: dict[str, Any] = field(default_factory=dict)
    statistics: Mapping[str, Any] = field(default_factory=dict)
    ours: bool = True
    """Whether it is known to keep nothing from task to task, so that any process may play it."""
    passed: dict[str, Any] = field(default_factory=dict)
    """The further settings of a user's agent, unless the caller states others."""
    held: dict[str, str] | None = None
    """Checksums of what a user's agent held before it played."""

    @property
    def unscrambled(self) -> Any:
        return self.agent.team if isinstance(self.agent, Scrambled) else self.agent

    def fields(self, settings: Mapping[str, Any] | None, seed: int | None) -> dict[str, Any]:
        """With the settings and the training seed that the caller states, if any."""
        facts = {"training_seed": None, **self.facts}
        if seed is not None:
            facts["training_seed"] = seed
        stated = self.passed if settings is None else as_settings(settings)
        return {**facts, "settings": self.settings | stated}

    def checksums(self) -> dict[str, str]:
        """Of a user's agent, once it has played. What that changed, such as a log, is left out."""
        if self.held is None:
            return {}
        now = held_checksums(self.unscrambled).items()
        weights = checksum([item for item in self.held.items() if item in now])
        return {"weights": weights, "code": code_checksum(self.unscrambled)}


def describe(agent: Any, name: str, suite: Suite, source: EnvSource, seed: int) -> DescribedAgent:
    """Refuses a baseline that does not fit, and a trained agent whose inputs would be others."""
    if isinstance(agent, Scrambled):
        inner = describe(agent.team, name, suite, source, seed)
        inner.agent, inner.settings["messages"] = Scrambled(inner.agent), "scrambled"
        return inner
    if isinstance(agent, str | os.PathLike):
        if _built_in(os.fspath(agent)) == UNTRAINED:  # each seed draws another network
            settings, facts = {"algorithm": UNTRAINED}, {"training_seed": seed}
            return DescribedAgent(suite.untrained(seed), settings, facts)
        agent = BASELINES[os.fspath(agent)]
    if isinstance(agent, Baseline):
        return _of_baseline(agent, suite, source)
    if meets(agent, Trained):
        return _of_trained(agent, name, suite, source)
    if isinstance(agent, type) and hasattr(agent, "learn") and not hasattr(agent, "act"):
        raise TypeError(f"give a trained {name_of(agent)}, not the class")
    return _of_users(agent)


def _built_in(name: str) -> str:
    if name not in BUILT_IN and (name in shipped_agents() or Path(name, "config.json").exists()):
        raise ValueError(f"{name} is a trained agent; pass load({name!r})")
    return one_of("agent", name, BUILT_IN)


def _as_seed(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def _of_baseline(agent: Baseline, suite: Suite, source: EnvSource) -> DescribedAgent:
    if agent.name in BASELINES and agent.name not in (names := _baselines(source)):
        others = ", ".join([*names, UNTRAINED])
        raise ValueError(f"{agent.name} does not play {suite.name}; these do: {others}")
    settings = {"algorithm": agent.name, **agent.settings_on(source.env, suite.name)}
    return DescribedAgent(agent, settings)


def _of_trained(agent: Trained, name: str, suite: Suite, source: EnvSource) -> DescribedAgent:
    try:
        shifts = [agent.check_inputs(source.env)]
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    if suite.kind == "trial" and hasattr(agent, "check_trial"):
        shifts.append(agent.check_trial(suite.episodes))  # type: ignore[attr-defined]
    env = agent.record.env
    arguments = ", ".join(f"{key}={value!r}" for key, value in env.arguments.items())
    facts = {
        "training_seed": _as_seed(agent.config.seed),
        "trained_on": f"{env} ({arguments})" if arguments else str(env),
        "env_steps": agent.env_steps,
        "shift": "; ".join(filter(None, shifts)),
        "weights": digest(_acting_state(agent.trainer))[:8],
    }
    ours = agent.record.algorithm in ALGORITHMS and not getattr(agent.record, "modules", None)
    return DescribedAgent(agent, as_settings(agent.method()), facts, agent.statistics(), ours)


def _acting_state(trainer: Any) -> dict[str, Any]:
    """What a slim copy of a run keeps too."""
    spare = tuple(getattr(trainer, "training_only", ()))
    return {key: value for key, value in trainer.state_dict().items() if not key.startswith(spare)}


def _of_users(agent: Any) -> DescribedAgent:
    """An adapter such as `SB3Agent` states the keywords that its model was given."""
    adapts = not isinstance(agent, type) and hasattr(agent, "model_settings")
    passed = agent.model_settings() if adapts else passed_settings(agent)
    seeds = [key for key in ("training_seed", "seed") if _as_seed(passed.get(key)) is not None]
    facts = {"training_seed": passed.pop(seeds[0])} if seeds else {}
    facts |= {"env_steps": agent.env_steps} if adapts else {}
    settings, held = {"algorithm": name_of(agent)}, held_checksums(agent)
    return DescribedAgent(agent, settings, facts, ours=False, passed=passed, held=held)
