"""Play a team on sampled games of any PettingZoo Parallel env, with its messages or without."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.benchmark.checked_env import legal, with_masks
from metarl_agents.benchmark.failures import BrokenRule, EnvError, blame
from metarl_agents.benchmark.meters import RETURN
from metarl_agents.benchmark.plans import Arrays, Batch, Request
from metarl_agents.importing import cause_of
from metarl_agents.interface import MemberSpec
from metarl_agents.measures.transcript import Transcript
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.game_lanes import Floats, GameStep, no_actions
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act, PlayedGames, begin, is_team, play_games
from metarl_agents.rl.scrambling import Relayed, Scrambler
from metarl_agents.rl.seeding import seeded
from metarl_envs.checks import fits
from metarl_envs.games.channel import Alphabets

_OVERHEARD = 500


@dataclass(frozen=True)
class Scrambled:
    """A team whose messages are replaced by others that carry nothing: the control on games."""

    team: Any


@dataclass(frozen=True)
class _Members:
    """A user's members as a team: `build(number)` makes one for each agent of each game.

    The games advance together, so state that members share says nothing of any one game.
    """

    build: Callable[[int], Any]

    def begin(self, games: Games, count: int) -> Act:
        members: dict[tuple[int, int], Any] = {}
        masks: dict[tuple[int, int], Any] = {}

        def act(step: GameStep) -> NDArray[Any]:
            actions = no_actions(games.spaces, count)
            columns = np.atleast_3d(actions)
            for agent, game in np.argwhere(step.playing.T).tolist():
                at, spaces = (game, agent), games.spaces[agent]
                if at not in members or step.new[at]:
                    members[at] = with_masks(self.build(agent).act, "mask", partial(masks.get, at))
                masks[at] = None if step.masks is None else step.masks[at][: spaces.joint_size]
                if step.raw is None:
                    chosen = members[at](step.observations[game, agent, : spaces.input_size].copy())
                else:
                    chosen = members[at](step.raw[at])
                if step.waiting[at]:
                    continue
                chosen = legal(chosen, space := spaces.action_values, None)
                if not spaces.choices:
                    columns[game, agent, : chosen.size] = chosen.ravel()
                else:
                    indices = np.ravel(chosen - space.start)
                    columns[game, agent, 0] = np.ravel_multi_index(tuple(indices), spaces.choices)
            return actions

        return act


@dataclass
class _Referee:
    """Holds a team to legal actions, and knows at which step, and in whose turn, an error came."""

    team: Any
    step: int = 0
    acting: bool = True

    def begin(self, games: Games, count: int) -> Act:
        self.step, self.acting = -1, True
        act = begin(self.team, games, count)
        counts = np.array([spaces.joint_size for spaces in games.spaces])
        discrete = np.array([bool(spaces.choices) for spaces in games.spaces])

        def checked(step: GameStep) -> NDArray[Any]:
            self.step, self.acting = self.step + 1, True
            actions = act(step)
            choosing = step.playing & ~step.waiting & discrete
            numbers = np.where(choosing, np.atleast_3d(actions)[..., 0], 0).astype(np.intp)
            wrong, why = (numbers < 0) | (numbers >= counts), "is not in its action space"
            if step.masks is not None and not wrong.any():
                wrong = choosing & ~np.take_along_axis(step.masks, numbers[..., None], 2)[..., 0]
                why = "the env's action_mask forbids; an `act` that takes `mask` is given it"
            if wrong.any():
                agent = games.agents[wrong.any(axis=0).argmax()]
                raise BrokenRule(f"chose an action for {agent} that {why}")
            self.acting = False
            return actions

        return checked


@dataclass(frozen=True)
class SampledGames:
    """Gives "returns", (games, 1), and the steps if they are recorded."""

    name: str
    team_for: Callable[[Any, np.random.Generator], Any]
    """From the env and a generator, a team or the factory of a member."""
    source: EnvSource
    request: Request
    metric: str = RETURN
    reduce: str = "last"
    spec: Callable[..., MemberSpec] = MemberSpec
    scrambled: bool = False
    alphabets: Alphabets | None = None

    def __call__(self, batch: Batch) -> Arrays:
        send = None
        if self.scrambled:
            self._scrambler.rng = self.request.stream("scrambler", batch.first)
            send = self._scrambler.replace
        played = self._play(batch, "games", send)
        steps = _steps_of(played) if self.request.record else {}
        if steps:  # the first batch tells whether all will fit
            fits("the recorded games", steps["observations"][0].size * self.request.count)
        return {"returns": self._scores(played)[:, None], **steps}

    def transcribed(self) -> tuple[Transcript, Floats]:
        """Other games than those scored, and the score of each. The request must record."""
        assert self.alphabets is not None
        played = self._play(Batch(0, range(self.request.count)), "transcribed games", None)
        return Transcript(None, Games(self.source, 1), played, self.alphabets), self._scores(played)

    @cached_property
    def _scrambler(self) -> Scrambler:
        """It knows the team's messages from other games than those scored."""
        scrambler = Scrambler(self.request.stream("scrambler"))
        games = Batch(0, range(min(self.request.count, _OVERHEARD)))
        self._play(games, "overheard games", scrambler.listen)
        return scrambler

    def _play(self, batch: Batch, key: str, send: Any) -> PlayedGames:
        request, first, count, referee = self.request, batch.first, len(batch.tasks), _Referee(None)
        try:
            team = self.team_for(self.source.env, request.stream("team", key, first))
            keys = () if self.metric == RETURN else (self.metric,)
            games = Games.for_team(team, self.source, count, info_keys=keys, raw=not is_team(team))
            team = team if is_team(team) else self._members(team, games, first)
            referee.team = team if send is None else Relayed(team, self.alphabets, send)
            referee.acting = False
            envs = [] if games.native else self.source.envs(count)
            with seeded(envs, request.stream("env", key, first)) if envs else nullcontext():
                dealer = request.stream(key, request.split, first)
                return play_games(referee, games, dealer, bool(request.record))
        except (Exception, SystemExit) as error:
            place = f"games {first} to {first + count - 1}, step {max(referee.step, 0)}"
            cause = error if referee.acting else EnvError(f"the env raised {cause_of(error)}")
            raise blame(self.name, place, cause) from error

    def _members(self, factory: Any, games: Games, first: int) -> _Members:
        specs, rngs = [], []
        for number, spaces in enumerate(games.spaces):
            told, own = games.numbers[number], deepcopy((spaces.observations, spaces.actions))
            specs.append(self.spec(games.agents[told], told, *own))
            rngs.append(self.request.stream("member", number, first))
            specs[-1].action_space.seed(int(rngs[-1].integers(2**31)))
        return _Members(lambda number: factory(specs[number], rngs[number]))

    def _scores(self, played: PlayedGames) -> Floats:
        if self.metric == RETURN:
            return played.returns
        if np.isnan(last := played.last_info(self.metric)).any():
            raise EnvError(f"the metric {self.metric!r} was in no info of a game")
        if self.reduce == "last":
            return last
        return np.asarray(getattr(np, f"nan{self.reduce}")(played.info(self.metric), axis=1))


def _steps_of(played: PlayedGames) -> Arrays:
    """In the layout of `Trajectories`. A game ends with observations of zeros."""
    running, masks = played.running, played.masks
    return {
        "observations": played.observations,
        "actions": played.actions,
        "rewards": played.rewards.astype(np.float32),
        "dones": np.arange(running.shape[1]) == played.lengths[:, None] - 1,
        **({} if masks is None else {"masks": masks & running[..., None, None]}),
        "episodes": running.astype(np.int32) - 1,
        "final_observations": np.zeros_like(played.observations[:, :1]),
    }
