"""Meta-learners, teams that learn to talk, baselines, and a benchmark that scores any agent.

The names, listed in `__init__.pyi`, are resolved on first use, so that this does not load torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
