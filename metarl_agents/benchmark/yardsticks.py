"""The former name of `references`."""

from metarl_agents.benchmark.references import *  # noqa: F403
