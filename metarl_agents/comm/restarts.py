"""Around a team's training: restarts, keeping the best team, and knowing when to stop.

One training keeps the first convention that it meets, so a run opens with several short ones.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl_agents.comm import scoring
from metarl_agents.comm.config import TeamConfig
from metarl_agents.comm.layout import Layout

if TYPE_CHECKING:
    from metarl_agents.comm.learner import TeamLearner


class Restarts:
    """The riddle's search is a subclass, with a `Layout` of its own."""

    Layout = Layout
    longest_share = 1 / 16
    """Of the run, for one restart. All of them fill four fifths at most."""

    def __init__(self, config: TeamConfig) -> None:
        self._config = config
        self.count = 4 if config.restarts is None else config.restarts
        self.number = 0
        """The restart that is under way; `count` once their winner trains on."""
        self.quiet = self.best_is_quiet = self.solved = False
        self.best_return: float | None = None
        self.extremes: tuple[float, ...] = ()
        """The lowest and the highest return of any game of training."""

    @property
    def _share(self) -> float:
        return min(self.longest_share, 0.8 / max(self.count, 1))

    def refinement(self, progress: float) -> float:
        """From 0 to 1, over what follows the restarts."""
        start = self._share * self.count
        return max(progress - start, 0) / (1 - start)

    def note(self, returns: Any) -> None:
        both = *self.extremes, float(returns.min()), float(returns.max())
        self.extremes = (min(both), max(both)) if all(map(math.isfinite, both)) else self.extremes

    def begin(self, learner: "TeamLearner") -> None:
        """Start a training from new weights."""
        self.quiet = self.number % 2 == 1
        learner.draw_weights(self.number)

    def train(self, learner: "TeamLearner", rng: np.random.Generator) -> dict[str, float]:
        return learner.epoch(rng)

    def after_epoch(self, learner: "TeamLearner", progress: float) -> dict[str, float]:
        """Score the team if that is due, and begin the next stage of the run if that is."""
        config, number = self._config, self.number
        if (
            config.restarts is None
            and not learner.iteration
            and 100 * progress > self._share + 1e-9
        ):
            self.count = 0  # fewer epochs say nothing about how a training will end
        following = max(min(int(progress / self._share + 1e-9), self.count), number)
        row = {"restart": float(number)} if self.count else {}
        last = progress >= 1 > learner.progress
        if following > number or last or (learner.iteration + 1) % config.score_every == 0:
            scores = learner.score(learner.network, "validation", exact=config.selection != "best")
            if config.selection != "last":
                self.compare(learner, scores, progress)
            row |= {key: scores[key] for key in ("greedy_return", "score") if key in scores}
        if following > number:
            self.number = following
            if following < self.count and not self.solved:
                self.begin(learner)
            else:
                learner.network.load_state_dict(learner.best.state_dict())
                learner.reset_optimizer()
                self.number, self.quiet = self.count, self.best_is_quiet
        return row

    def compare(self, learner: "TeamLearner", scores: Mapping[str, float], progress: float) -> bool:
        """Keep the team if it is the best so far, and say whether it is."""
        mean, best, sampled = scores["greedy_return"], self.best_return, "ci95_low" in scores
        # Of two teams that the sampled games cannot tell apart, the later is the better trained.
        if best is not None and (mean < best or (mean == best and not sampled)):
            return False
        # A quiet team that is merely ahead in silence would end the search for a language.
        speakers = learner.layout.num_messages > 1
        if speakers and self.quiet and not self.best_is_quiet and not _talks(learner):
            return False
        learner.best.load_state_dict(learner.network.state_dict())
        self.best_return, self.best_is_quiet = mean, self.quiet
        self.solved = self._nothing_to_gain(learner, scores, progress)
        return True

    def _nothing_to_gain(
        self, learner: "TeamLearner", scores: Mapping[str, float], progress: float
    ) -> bool:
        mean = scores["greedy_return"]
        spread = scores.get("ci95_high", mean) - mean
        if (optimum := scores.get("oracle_return")) is not None and mean + 2 * spread >= optimum:
            exact = scoring.exact_return(
                learner.playing(learner.network), learner.games, self._config
            )
            if exact is not None:
                return exact >= optimum or math.isclose(exact, optimum)
        # Else every scored game must earn the most that any has. A silent team may yet find words.
        lowest, highest = self.extremes
        sure = lowest < highest and max(spread, abs(highest - mean)) <= 1e-6 * (highest - lowest)
        return sure and (progress >= 0.5 or _talks(learner))

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state_dict()})


def _talks(learner: "TeamLearner") -> bool:
    scores = learner.score(learner.network, "validation", exact=False, scramble=True)
    return scores["scrambled_return"] < scores["ci95_low"]
