"""Where in the plane the goal is hidden."""

from dataclasses import dataclass

import numpy as np

from metarl_envs.families.navigation.rules import NavigationDynamics, SemiCircleDynamics
from metarl_envs.streams import frozen_samplers
from metarl_envs.tasks.records import Tasks


@dataclass(frozen=True)
class Navigation2D:
    """A hidden goal ~ U[-0.5, 0.5]² (Finn et al., 2017)."""

    horizon: int = 100

    def dynamics(self) -> NavigationDynamics:
        return NavigationDynamics(self.horizon)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        return Tasks({"goal": frozen_samplers(rng).random_sample((count, 2)) - 0.5})


@dataclass(frozen=True)
class SemiCircle:
    """A hidden goal on the upper half of the unit circle, which pays only within 0.2.

    The start is the origin, as in VariBAD; pomdp-baselines draws it from [−1.5, 1.5] × [−0.5, 1.5].
    """

    horizon: int = 60

    def dynamics(self) -> SemiCircleDynamics:
        return SemiCircleDynamics(self.horizon)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        return Tasks({"angle": np.pi * frozen_samplers(rng).random_sample(count)})
