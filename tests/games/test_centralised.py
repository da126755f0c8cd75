"""A team as one Gymnasium agent."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from pettingzoo import ParallelEnv

from metarl_envs import lewis_v0, predator_prey_v0, traffic_junction_v0
from metarl_envs.wrappers import Centralised


class Leaving(ParallelEnv):
    """Each is paid its action. One terminates after a step, and the other is cut off after two."""

    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Box(0, 9, (1,)) if agent == "a" else spaces.Discrete(3, start=4)

    def reset(self, seed=None, options=None):
        self.agents = ["a", "b"]
        return dict.fromkeys(self.agents, 1), {}

    def step(self, actions):
        assert list(actions) == self.agents
        leaver = self.agents.pop(0)
        terminated = {agent: agent == leaver == "a" for agent in actions}
        truncated = {agent: agent == leaver == "b" for agent in actions}
        return dict.fromkeys(actions, 0), actions, terminated, truncated, {}


@pytest.mark.filterwarnings("ignore")  # of an env without a spec
@pytest.mark.parametrize("sees", ["state", "observations"])
@pytest.mark.parametrize("game", [traffic_junction_v0, predator_prey_v0, lewis_v0])
def test_it_is_a_gymnasium_env_that_plays_the_teams_game(game, sees):
    env, team = Centralised(game.parallel_env(), sees), game.parallel_env()
    check_env(env)
    env.reset(seed=3)
    team.reset(seed=3)
    while team.agents:
        action = env.action_space.sample()
        own, rewards, _, _, infos = team.step(dict(zip(team.agents, action, strict=True)))
        seen, reward, terminated, truncated, info = env.step(action)
        assert (seen == (team.state() if sees == "state" else np.hstack([*own.values()]))).all()
        assert reward == pytest.approx(np.mean([*rewards.values()]))
        assert (terminated, truncated) == (not team.agents, False)
        assert info.get("success") == infos[team.possible_agents[0]].get("success")


def test_an_env_without_a_state_whose_agents_leave():
    env = Centralised(Leaving())
    with pytest.raises(ResetNeeded):
        env.step(env.action_space.sample())
    assert env.reset()[0].tolist() == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="an action has 2 parts"):
        env.step(1)
    action = np.float32([1]), 5
    assert env.step(action)[1:4] == (3, False, False)
    seen, *outcome, _ = env.step(action)
    assert (seen.tolist(), outcome) == ([0, 0, 1, 0], [2.5, False, True])
    with pytest.raises(ValueError, match="no state_space"):
        Centralised(Leaving(), "state")
    with pytest.raises(TypeError, match="takes a PettingZoo ParallelEnv"):
        Centralised(lewis_v0.env())
