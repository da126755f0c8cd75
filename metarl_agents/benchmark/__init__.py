"""Score any agent on held-out tasks, beside exact yardsticks and published figures."""

from metarl_agents.benchmark.contenders import built_in_agents
from metarl_agents.benchmark.evaluation import evaluate
from metarl_agents.benchmark.failures import AgentError
from metarl_agents.benchmark.game_suites import GameSuite
from metarl_agents.benchmark.plans import Suite
from metarl_agents.benchmark.riddle_suite import RiddleSuite
from metarl_agents.benchmark.suites import SUITES
from metarl_agents.benchmark.task_suites import AdaptationSuite, TrialSuite
from metarl_agents.benchmark.teams import Scrambled
from metarl_agents.report.formats import render
from metarl_agents.report.page import html_report
from metarl_agents.results.records import Record, Result, compare, over_seeds
from metarl_agents.results.statistics import Estimate
from metarl_agents.results.storage import load_results, save_results
from metarl_agents.results.trajectories import Trajectories, load_trajectories

__all__ = [
    "SUITES",
    "AdaptationSuite",
    "AgentError",
    "Estimate",
    "GameSuite",
    "Record",
    "Result",
    "RiddleSuite",
    "Scrambled",
    "Suite",
    "Trajectories",
    "TrialSuite",
    "built_in_agents",
    "compare",
    "evaluate",
    "html_report",
    "load_results",
    "load_trajectories",
    "over_seeds",
    "render",
    "save_results",
]
