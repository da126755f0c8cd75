import pytest

import metarl_envs


@pytest.fixture(params=[name for name in metarl_envs.DISTRIBUTIONS if name.startswith("metarl/")])
def env_id(request):
    return request.param
