import gymnasium as gym
import pytest

from metarl_agents import DIAL, MAML, RIAL
from metarl_envs import switch_riddle_v0

TINY_MDP = {"num_states": 3, "num_actions": 2, "horizon": 3}
TINY_MAML = {"iterations": 6, "tasks": 4, "episodes": 4, "hidden_sizes": (4,)}
TINY_TEAM = {"iterations": 6, "width": 8, "batch_size": 4, "target_every": 4, "score_every": 5}


@pytest.fixture
def mdp():
    return gym.make("metarl/TabularMDP-v0", **TINY_MDP)


@pytest.fixture
def maml(mdp):
    """Makes a tiny MAML."""
    return lambda env=mdp, **settings: MAML(env, **{**TINY_MAML, **settings})


@pytest.fixture
def rial():
    """Makes a tiny RIAL."""

    def make(env=None, cls=RIAL, **settings):
        return cls(env or switch_riddle_v0.parallel_env(), **{**TINY_TEAM, **settings})

    return make


@pytest.fixture(params=["maml", "rial", "dial"])
def agent(request, maml, rial):
    """Makes a tiny agent of each algorithm in turn."""
    dial = lambda **settings: rial(cls=DIAL, **settings)  # noqa: E731
    return {"maml": maml, "rial": rial, "dial": dial}[request.param]


@pytest.fixture
def tiny_sweep():
    """Keywords for a sweep of tiny MAML runs."""
    return {"env_args": TINY_MDP, **TINY_MAML}


@pytest.fixture
def quick_ending(monkeypatch):
    """Final scores and the picture take longer than a tiny run; these take no time."""
    monkeypatch.setattr("metarl_agents.runs.run.curves_png", lambda *_: b"picture")
    monkeypatch.setattr(
        "metarl_agents.maml.trainer.MAMLTrainer.summary",
        lambda self: {"weights": sum(p.sum().item() for p in self.policy.parameters())},
    )


@pytest.fixture
def files():
    """Every file under a folder, by relative path."""
    return lambda folder: {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def state():
    """An agent's whole state and history, in a form that == compares."""

    def read(agent):
        values = agent.trainer.state_dict()
        plain = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in values.items()}
        return plain, list(agent.metrics)

    return read
