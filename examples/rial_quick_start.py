"""Three prisoners invent a protocol, then play one game through the PettingZoo API."""

from metarl_agents import RIAL
from metarl_envs import switch_riddle_v0

env = switch_riddle_v0.parallel_env(num_agents=3, render_mode="ansi")
rial = RIAL(env, seed=0).learn()  # DIAL is used in the same way
print(f"after {rial.iteration} epochs: {rial.summary()}")

team = rial.team()
observations, _ = env.reset(seed=1)
team.reset()
while env.agents:
    print(env.render())
    observations, rewards, *_ = env.step(team.act(observations))
print(f"rewards: {rewards}")
