"""The switch riddle as a suite. Its score is the paper's: the reward over the oracle's."""

from collections.abc import Callable
from dataclasses import asdict
from fractions import Fraction
from functools import partial
from typing import Any, ClassVar

from metarl_agents.benchmark.failures import BrokenRule, blame
from metarl_agents.benchmark.game_suites import GameSuite
from metarl_agents.benchmark.plans import Request
from metarl_agents.interface import MemberSpec, RiddleSpec
from metarl_agents.results.records import Kind, Split
from metarl_agents.results.statistics import Floats
from metarl_agents.riddle.baselines import Parity
from metarl_agents.riddle.prisoners import IllegalAction, PrisonerError, score_team
from metarl_agents.rl.envs import EnvSource
from metarl_envs import SwitchRules, exact
from metarl_envs.games.switch.values import enumerable

_ID = "metarl/SwitchRiddle-v0"


class RiddleSuite(GameSuite):
    """A team that cannot be scored exactly plays `num_tasks` sampled games."""

    rules: SwitchRules

    kind: ClassVar[Kind] = "riddle"

    def __init__(self, name: str, rules: SwitchRules, *, num_tasks: int = 20_000) -> None:
        if not isinstance(rules, SwitchRules):
            raise TypeError(f"rules must be a SwitchRules, got {rules!r}")
        plain = asdict(SwitchRules())
        arguments = {key: value for key, value in asdict(rules).items() if value != plain[key]}
        super().__init__(name, _ID, num_tasks=num_tasks, env_args=arguments)
        vars(self).update(rules=rules)

    @property
    def description(self) -> str:
        sizes = "num_agents", "max_cycles"
        others = ", ".join(f"{k}={v!r}" for k, v in self.env_args.items() if k not in sizes)
        text = f"expected reward of {self.rules.num_agents} prisoners over {self.rules.days} days"
        return f"{text} ({others})" if others else text

    def _member_spec(self) -> Callable[..., MemberSpec]:
        return partial(RiddleSpec, rules=self.rules)

    def _value(
        self, team: Any, name: str, request: Request, source: EnvSource
    ) -> Fraction | Floats:
        if (
            type(team) is Parity
            and team.rules == self.rules
            and not (self.rules.noise or self.rules.cost)
        ):
            return team.value
        try:
            return score_team(team, self.rules, request.count, request.seed)
        except PrisonerError as error:
            cause = error.__cause__ or error
            deed = BrokenRule(cause) if isinstance(cause, IllegalAction) else cause
            raise blame(name, str(error), deed) from cause
        except (Exception, SystemExit) as error:
            raise blame(name, f"{self.rules.num_agents} prisoners", error) from error

    def _checksum(self, source: EnvSource, split: Split) -> str:
        return ""  # the rules say it all

    def _references(
        self, source: EnvSource, split: Split, checksum: str
    ) -> tuple[float, float, dict[str, Any]]:
        rules = self.rules
        outcomes = rules.num_agents**rules.days if enumerable(rules) else None
        return float(exact.oracle_value(rules)), 0.0, {"outcomes": outcomes}
