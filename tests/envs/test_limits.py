import subprocess
import sys

import pytest

PROGRAM = """
import resource
import gymnasium as gym
from metarl_envs import SwitchRules, exact, switch_riddle_v0 as riddle

resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
MDP = "metarl/TabularMDP-v0"
for attempt in [
    lambda: gym.make(MDP, num_states=10**6),
    lambda: gym.make(MDP, num_actions=10**9),
    lambda: gym.make(MDP, num_states=4096, num_actions=4096),
    lambda: gym.make(MDP, horizon=10**12),
    lambda: gym.make(MDP).sample_tasks(10**9),
    lambda: gym.make("metarl/BernoulliBandit-v0", num_arms=10**10),
    lambda: gym.make("metarl/GridWorld-v0", size=10**4),
    lambda: gym.make_vec(MDP, 10**9),
    lambda: gym.make_vec(MDP, 2**20, num_states=1000),
    lambda: riddle.parallel_env(num_agents=65),
    lambda: riddle.parallel_env(message_bits=40),
    lambda: riddle.parallel_env(max_cycles=10**12),
    lambda: riddle.vector_env(2**20, num_agents=64, message_bits=8),
    lambda: exact.losing_visits(None, SwitchRules(6)),
    lambda: exact.team_value(None, SwitchRules(6), samples=10**12),
    lambda: exact.team_value(None, SwitchRules(max_cycles=10**5)),
    lambda: exact.optimal_q_values(gym.make(MDP).sample_tasks(1000), 10**5),
]:
    try:
        attempt()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on address space is Linux's")
def test_input_past_a_limit_is_refused_within_a_gigabyte():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    refusals = run.stdout.splitlines()
    assert len(refusals) == PROGRAM.count("lambda")
    assert all("the limit is" in line or " to " in line for line in refusals)
