"""The stages of a run: tryouts from new weights, then one stretch in which the rates fall."""

import math

from metarl_agents.comm.config import CommConfig

SMOOTHING = 0.99
"""Of the optimiser's mean square."""


class Schedule:
    """Every method takes the number of epochs done so far."""

    def __init__(self, config: CommConfig) -> None:
        self._config = config
        room = int(config.iterations * config.tryout_share + 1e-6) // config.tryout_epochs
        self._tryouts_end = min(config.tryouts, room) * config.tryout_epochs

    def in_tryout(self, done: int) -> bool:
        """Whether the next epoch belongs to a tryout."""
        return done < self._tryouts_end

    def blind(self, done: int) -> bool:
        config = self._config
        early = self.in_tryout(done) and done % config.tryout_epochs < config.blind_epochs
        return early or self.plain(done)

    def plain(self, done: int) -> bool:
        second = done // self._config.tryout_epochs % 2 == 1
        return self._config.plain_tryouts and self.in_tryout(done) and second

    def ends_tryout(self, done: int) -> bool:
        return 0 < done <= self._tryouts_end and done % self._config.tryout_epochs == 0

    def refining(self, done: int) -> bool:
        """Whether the last epoch trained the winner of the tryouts."""
        return 0 < self._tryouts_end < done

    def scores_after(self, done: int) -> bool:
        config = self._config
        return done % config.score_every == 0 or done == config.iterations or self.ends_tryout(done)

    def progress(self, done: int) -> float:
        """From 0 to 1, while the learning rate and the epsilons fall."""
        config = self._config
        share = (done - self._tryouts_end) / max(config.iterations - self._tryouts_end, 1)
        return min(max(share - config.decay_from, 0) / max(1 - config.decay_from, 1e-9), 1)

    def decay(self, done: int) -> float:
        """The share of the learning rate and of the epsilons that the next epoch uses."""
        return 1 + self.progress(done) * (self._config.decay_to - 1)

    def push(self, done: int) -> float:
        """From 1 to 0, which it reaches halfway through the fall of the rates, or sooner."""
        gone = max(done - self._tryouts_end, 0) / (self._config.push_epochs or math.inf)
        return max(1 - max(2 * self.progress(done), gone), 0)

    def learning_rate(self, done: int) -> float:
        config = self._config
        rate = config.learning_rate * self.decay(done)
        if not config.warm_up:
            return rate
        # Each stage starts RMSProp's mean square at 0, so it is too small by this factor.
        in_stage = done % config.tryout_epochs if self.in_tryout(done) else done - self._tryouts_end
        return rate * math.sqrt(1 - SMOOTHING ** (in_stage + 1))
