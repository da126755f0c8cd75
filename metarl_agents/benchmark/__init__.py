"""Score any agent on held-out tasks, beside exact yardsticks and published figures."""

from metarl_agents.benchmark.contenders import built_in_agents
from metarl_agents.benchmark.evaluation import evaluate
from metarl_agents.benchmark.failures import AgentError
from metarl_agents.benchmark.suites import SUITES, AdaptationSuite, RiddleSuite, Suite, TrialSuite
from metarl_agents.report.formats import render
from metarl_agents.report.page import html_report
from metarl_agents.results.records import Record, Result, compare, over_seeds
from metarl_agents.results.statistics import Estimate
from metarl_agents.results.storage import load_results, save_results

__all__ = [
    "SUITES",
    "AdaptationSuite",
    "AgentError",
    "Estimate",
    "Record",
    "Result",
    "RiddleSuite",
    "Suite",
    "TrialSuite",
    "built_in_agents",
    "compare",
    "evaluate",
    "html_report",
    "load_results",
    "over_seeds",
    "render",
    "save_results",
]
