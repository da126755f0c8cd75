"""Building blocks that every agent shares: rollouts, advantages, and TRPO and PPO steps.

The names, listed in `__init__.pyi`, are resolved on first use, since the env layer needs no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
