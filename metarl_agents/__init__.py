"""Meta-learners, teams that learn to talk, baselines, and a benchmark that scores any agent.

The names, listed in `__init__.pyi`, are resolved on first use, so that this does not load torch.
"""

import lazy_loader

_lazy, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:  # TRANSITION
    from metarl_agents.registry import ALGORITHMS

    ours = {algorithm.title: algorithm for algorithm in ALGORITHMS.values()}
    return ours[name].agent if name in ours else _lazy(name)
