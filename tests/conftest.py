import gc
import os
import signal

import pytest
from hypothesis import settings

# Test processes run side by side, and every array here is small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job begins with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test cuts the power, so none need wait for the disk.
os.fsync = lambda descriptor: None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries and the tests themselves are never garbage, and scanning them takes long."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def registries_restored():
    """Forgets the ids that a test registers."""
    import gymnasium as gym

    from metarl_envs import DISTRIBUTIONS
    from metarl_envs.adapters.game_registry import GAMES, RULES

    known = {*DISTRIBUTIONS, *GAMES}
    yield
    for env_id in {*DISTRIBUTIONS, *GAMES} - known:
        for table in (DISTRIBUTIONS, GAMES, RULES, gym.registry):
            table.pop(env_id, None)
