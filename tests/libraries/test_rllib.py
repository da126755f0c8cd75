"""RLlib pins its own Gymnasium, so these run in an environment of their own."""

import pytest

pytestmark = pytest.mark.libraries


@pytest.fixture(autouse=True)
def ray_is_never_started(monkeypatch):
    """Ray asks cloud metadata addresses when it starts, and many of its calls start it unasked."""
    monkeypatch.setenv("RAY_ENABLE_AUTO_CONNECT", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    def refuse(*args, **kwargs):
        pytest.fail("ray.init was called")

    monkeypatch.setattr(ray, "init", refuse)
    monkeypatch.setattr(ray._private.worker, "init", refuse)
    yield
    assert not ray.is_initialized()


@pytest.mark.parametrize("form", ["single", "batched"])
def test_ppo_improves_on_an_mdp(example, form):
    first, last = example("rllib_ppo")(form)
    assert last > first + 3


def test_ppo_learns_not_to_tell_too_early(example):
    first, last = example("rllib_ppo")("riddle")
    assert first < -2  # RLlib adds up the three prisoners' rewards
    assert last > -0.5


def test_the_snippet_in_the_docs_runs(snippets):
    names = {}
    exec(snippets["RLlib"], names)
    assert [len(trial) for trial in names["trials"]] == [100] * 4
