"""Two agents invent words for eight objects, then play one game through the PettingZoo API."""

from metarl_agents import RIAL
from metarl_envs import lewis_v0

env = lewis_v0.parallel_env(num_objects=8, num_messages=8, render_mode="ansi")
rial = RIAL(env, seed=0).learn()  # DIAL is used in the same way
print(f"after {rial.iteration} epochs: {rial.summary()}")

team = rial.team()
observations, infos = env.reset(seed=1)
team.reset()
while env.agents:
    observations, rewards, _, _, infos = env.step(team.act(observations, infos, env.agents))
    print(env.render())
print(f"rewards: {rewards}")
