import gymnasium as gym
import pytest
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import RIAL, Agent
from metarl_agents.registry import ALGORITHMS
from metarl_agents.rl.channels import channel_of
from metarl_envs import switch_riddle_v0

TINY_MDP = {"num_states": 3, "num_actions": 2, "horizon": 3}
TINY_MAML = {"iterations": 6, "tasks": 4, "episodes": 4, "hidden_sizes": (4,)}
TINY_TEAM = {"iterations": 6, "width": 8, "batch_size": 4, "score_every": 5}
TINY_MEMORY = {"iterations": 6, "tasks": 4, "trial_episodes": 2, "hidden_size": 4, "minibatches": 2}
QUICK = {"cg_iterations": 1, "outer_steps": 2, "target_every": 4}
_CHANNELS = {}


class Paid(gym.RewardWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


class PaidTeam(BaseParallelWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def step(self, actions):
        seen, rewards, *rest = self.env.step(actions)
        return seen, {agent: self.factor * pay + 0.1 for agent, pay in rewards.items()}, *rest


class Tiny:
    """Makes tiny agents of one algorithm, and envs that suit it."""

    def __init__(self, name):
        self.name, self.algorithm = name, ALGORITHMS[name]
        fields = self.algorithm.config.__dataclass_fields__.keys()
        self.is_team = "num_messages" in fields
        sizes = (TINY_MAML, TINY_MEMORY, TINY_TEAM | {"score_games": 4})
        self.settings = next(each for each in sizes if each.keys() <= fields)
        self.settings = self.settings | {key: QUICK[key] for key in QUICK.keys() & fields}

    def env(self, factor=None):
        """One of ours; with a `factor`, behind a wrapper that scales its rewards."""
        if self.is_team:
            env, wrapper = switch_riddle_v0.parallel_env(), PaidTeam
        else:
            env, wrapper = gym.make("metarl/TabularMDP-v0", **TINY_MDP), Paid
        return env if factor is None else wrapper(env, factor)

    def __call__(self, env=None, **settings):
        return Agent(env or self.env(), algorithm=self.name, **self.settings | settings)


@pytest.fixture(autouse=True)
def channels_checked_once(monkeypatch):
    """A wrapped riddle's channel takes longer to check than a tiny team does to train."""

    def checked(env, *declared):
        if type(env) not in (PaidTeam, BaseParallelWrapper) or "rules" not in vars(env.env):
            return channel_of(env, *declared)
        key = repr((type(env), env.env.rules, declared))
        if key not in _CHANNELS:
            _CHANNELS[key] = channel_of(env, *declared)
        return _CHANNELS[key]

    monkeypatch.setattr("metarl_agents.comm.channel.channel_of", checked)


@pytest.fixture
def mdp():
    return gym.make("metarl/TabularMDP-v0", **TINY_MDP)


@pytest.fixture
def maml(mdp):
    """Makes a tiny MAML."""
    return lambda env=mdp, **settings: Tiny("maml")(env, **settings)


@pytest.fixture
def rial():
    """Makes a tiny RIAL."""

    def make(env=None, cls=RIAL, **settings):
        return cls(
            env or switch_riddle_v0.parallel_env(), **{**TINY_TEAM, "target_every": 4, **settings}
        )

    return make


@pytest.fixture(params=ALGORITHMS)
def agent(request):
    """Each algorithm in turn."""
    return Tiny(request.param)


@pytest.fixture(params=["maml", "rl2", "rial"])
def family(request):
    """One algorithm for each way of playing an env."""
    return Tiny(request.param)


@pytest.fixture
def tiny_sweep():
    """Keywords for a sweep of tiny MAML runs."""
    return {"env_args": TINY_MDP, **Tiny("maml").settings}


@pytest.fixture
def quick_ending(monkeypatch):
    """Final scores and the picture take longer than a tiny run; these take no time."""
    monkeypatch.setattr("metarl_agents.runs.run.curves_png", lambda *_: b"picture")
    monkeypatch.setattr(
        Agent, "summary", lambda agent: {"total": sum(filter(None, agent.metrics[-1].values()))}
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
        stored = agent._run.snapshot()
        arrays = {key: array.tolist() for key, array in stored.arrays.items()}
        return stored.values, arrays, list(agent.metrics)

    return read
