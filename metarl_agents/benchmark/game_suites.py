"""Suites of cooperative games: a team's expected reward, exact where the game can count it."""

from collections.abc import Callable, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.baselines import BASELINES, Baseline
from metarl_agents.benchmark.env_suite import Suite
from metarl_agents.benchmark.estimates import team_estimates
from metarl_agents.benchmark.failures import blame
from metarl_agents.benchmark.meters import RETURN
from metarl_agents.benchmark.plans import Arrays, Batch, Entrant, Plan, Request, batches
from metarl_agents.benchmark.references import LastAnswer, checksum_of_play
from metarl_agents.benchmark.teams import SampledGames, Scrambled
from metarl_agents.interface import Learner, MakesPlayers, MakesTeam, MemberSpec, ScriptsTeam, meets
from metarl_agents.measures.playing import alphabets_of
from metarl_agents.measures.utterances import language_figures
from metarl_agents.registry import ALGORITHMS
from metarl_agents.results.records import Kind, Split
from metarl_agents.results.statistics import Floats
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games, check_parallel
from metarl_agents.rl.held_out import held_out_arguments, is_held_out, move_to_held_out
from metarl_agents.rl.players import check_team, is_deterministic, is_team
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.checks import flag, real, whole
from metarl_envs.limits import MAX_LANES

_AT_ONCE = 1000
_UNIFORM_GAMES, _UNIFORM_STEPS = 20_000, 200_000
"""On our own games, uniform play is sampled for about so many games or steps."""
_PROBED = 8
_RANDOM = LastAnswer()


@dataclass(frozen=True, kw_only=True)
class GameSuite(Suite):
    """Scores a team on any cooperative PettingZoo Parallel env. `num_tasks` games are sampled."""

    num_messages: Any = field(default=None, hash=False)
    """With `hears`, the channel of an env that declares none. The controls need it."""
    hears: Any = field(default=None, hash=False)
    lower_is_better: bool = False
    """For a metric such as the steps taken."""
    language: bool = False
    """Add the measures of what each team says, and its score on the training env."""
    first_batch: int = 4
    """Games in each of the first batches, which then grow. Another number deals other games."""

    kind: ClassVar[Kind] = "game"

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("num_tasks", self.num_tasks, 1, MAX_LANES)
        whole("first_batch", self.first_batch, 1, _AT_ONCE)
        flag("lower_is_better", self.lower_is_better), flag("language", self.language)
        if self.optimal is not None:
            real("optimal", self.optimal, -np.inf)

    @property
    def description(self) -> str:
        return f"expected {self._metric_in_words('reward')} of a team in {self._env_in_words()}"

    def source(self, split: Split) -> EnvSource:
        """All that a game holds out is its test env, so validation is on the training env."""
        return EnvSource(self._maker(training=split != "test"), self.lanes)

    def _maker(self, *, training: bool) -> Any:
        make = super()._maker(training=training)
        if training:
            return make
        if isinstance(make, partial):
            return partial(_made_held_out, make, self.env_args)
        check_parallel(make)
        return move_to_held_out(deepcopy(make)) if held_out_arguments(make) else make

    def untrained(self, seed: int) -> Any:
        settings = {} if self.num_messages is None else {"num_messages": self.num_messages}
        env = self.make_training_env()
        discrete = all(spaces.choices for spaces in Games(env, 1).spaces)
        return ALGORITHMS["rial" if discrete else "ippo"].trainer(env, seed=seed, **settings)

    def plan(self, entrant: Entrant, request: Request, source: EnvSource) -> Plan:
        Games(source, 1)  # refuses what is no game
        if request.record == "states":
            raise ValueError('record="states" is for suites of tasks; on a game, give record=True')
        name, scrambled = entrant.name, isinstance(entrant.agent, Scrambled)
        team_for = self._team_for(entrant.agent.team if scrambled else entrant.agent, name, source)
        team = team_for(source.env, request.stream("team"))
        play, value = self._sampled(name, team_for, source, request), None
        if scrambled or self.language:
            alphabets = alphabets_of(team, source.env, self.num_messages, self.hears)
            play = replace(play, scrambled=scrambled, alphabets=alphabets)
        if (
            self.metric == RETURN
            and not scrambled
            and (is_deterministic(team) or not is_team(team))
        ):
            value = self._value(team, name, request, source)
        games = range(request.count if value is None or request.record else 0)
        # On envs of their own, since an env may carry something over from one game to the next.
        with closing(self.source(request.split)) as apart:
            checksum = self._checksum(apart, request.split)
            optimal, random, facts = self._references(apart, request.split, checksum)

        def conclude(arrays: Arrays) -> dict[str, Any]:
            scores: Any = arrays.pop("returns", None)
            estimates = team_estimates(
                scores if value is None else value,
                optimal,
                random,
                lower_is_better=self.lower_is_better,
            )
            if self.language and play.alphabets is not None and not scrambled:
                estimates["measures"] = self._language(play)
            if request.split == "test" and held_out_arguments(source.env):
                estimates["held_out"] = is_held_out(source.env)
            measure = "team reward" if self.metric == RETURN else self.metric
            return {**estimates, "measure": measure, **facts, **arrays}

        # The same batches for every team, so that all are dealt the same games.
        return Plan(batches(games, _AT_ONCE, self.first_batch), play, conclude, checksum)

    def _language(self, play: SampledGames) -> dict[str, float]:
        transcripts = []
        for split in ("test", "train"):
            with closing(self.source(split)) as source:
                request = Request(split, _AT_ONCE, play.request.seed, record=True)
                transcript, scores = replace(play, source=source, request=request).transcribed()
                transcripts.append(transcript)
        meanings = getattr(source.env.rules, "meanings", None) if source.is_native else None
        return {"in training": float(scores.mean()), **language_figures(transcripts, meanings)}

    def _team_for(self, agent: Any, name: str, source: EnvSource) -> Callable[..., Any]:
        if isinstance(agent, Baseline):
            team = agent.team_for(source.env, np.random.default_rng(0))
            if not getattr(team, "deterministic", True):
                return agent.team_for
        elif meets(agent, ScriptsTeam) and source.is_native:
            team = agent.strategy(source.env.rules)
        else:
            team = agent.team() if meets(agent, MakesTeam) else agent
        if meets(team, Learner) or meets(team, MakesPlayers):
            raise ValueError(f"{name} plays tasks alone, and {self.name} is a game for a team")
        if not (is_team(team) or callable(team)):
            raise TypeError(
                "a team's members are built afresh for each game, so give a class or a function"
                f" that takes (spec, rng), not an instance of {type(team).__name__}"
            )
        wanted = len(source.env.possible_agents)
        if (size := getattr(team, "num_agents", wanted)) != wanted:
            raise ValueError(f"{name} is a team of {size}, and {self.name} has {wanted} players")
        if is_team(team):
            check_team(team, list(source.env.possible_agents))
        return partial(_the_same, team)

    def _sampled(
        self, name: str, team_for: Any, source: EnvSource, request: Request
    ) -> SampledGames:
        spec = self._member_spec()
        return SampledGames(name, team_for, source, request, self.metric, self.reduce, spec)

    def _member_spec(self) -> Callable[..., MemberSpec]:
        return MemberSpec

    def _value(
        self, team: Any, name: str, request: Request, source: EnvSource
    ) -> Fraction | Floats | None:
        """What the game's own evaluator gives; None if games are to be sampled."""
        if not (source.is_native and is_team(team)):
            return None
        try:
            value = source.env.exact_value(team)
        except (Exception, SystemExit) as error:
            raise blame(name, "counting every game", error) from error
        return None if value is None else Fraction(value)

    def _checksum(self, source: EnvSource, split: Split) -> str:
        """Of how the game answers random play, which shows its rules and its data."""
        request = Request(split, _PROBED, seed=0, record=True)
        play = self._sampled("random", BASELINES["random"].team_for, source, request)
        checksum = checksum_of_play(lambda: play(Batch(0, range(_PROBED))))
        self._check_pinned(split, checksum)
        return checksum

    def _references(
        self, source: EnvSource, split: Split, checksum: str
    ) -> tuple[float | None, float | Floats, dict[str, Any]]:
        """The optimum, the scores of uniform play, and the other fields that the suite gives."""
        count = self.num_tasks
        if source.is_native:
            count = min(_UNIFORM_GAMES, max(count, _UNIFORM_STEPS // source.env.max_cycles))
        play = self._sampled(
            "random", BASELINES["random"].team_for, source, Request(split, count, 0)
        )

        def uniform() -> Floats:
            return np.concatenate(
                [play(part)["returns"] for part in batches(range(count), _AT_ONCE)]
            )

        # A wrapper passes these on, though it may have changed the game.
        bare = source.is_native or not isinstance(source.env, BaseParallelWrapper | ParallelGame)
        optimal, silent = (
            getattr(source.env, name, None) if bare and self.metric == RETURN else None
            for name in ("optimal_value", "silent_value")
        )
        optimal = optimal if self.optimal is None else self.optimal
        notes = (
            [] if silent is None else [f"The best team without messages gets {float(silent):.4f}."]
        )
        random = _RANDOM.get((self, split, checksum), uniform)
        return None if optimal is None else float(optimal), random, {"notes": tuple(notes)}


def _made_held_out(make: Callable[[], Any], given: Mapping[str, Any]) -> Any:
    """Arguments that the user gave stand."""
    check_parallel(env := make())
    return move_to_held_out(env, given)


def _the_same(team: Any, env: Any, rng: np.random.Generator) -> Any:
    return team
