"""A trained Stable-Baselines3 or sb3-contrib model as an agent for `evaluate`."""

from metarl_agents.sb3.agent import SB3Agent as SB3Agent
