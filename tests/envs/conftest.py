import pytest

import metarl_envs

# The families that need a simulator have tests of their own.
BUILT_IN = [
    name
    for name, kind in metarl_envs.DISTRIBUTIONS.items()
    if name.startswith("metarl/") and ".mujoco" not in kind.__module__
]


@pytest.fixture(params=BUILT_IN)
def env_id(request):
    return request.param
