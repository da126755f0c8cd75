from metarl_agents.loading import load as load
