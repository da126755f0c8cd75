"""Score any agent on held-out tasks, beside exact reference returns and published figures."""

from metarl_agents.benchmark.agents import built_in_agents as built_in_agents
from metarl_agents.benchmark.env_suite import Suite as Suite
from metarl_agents.benchmark.evaluation import evaluate as evaluate
from metarl_agents.benchmark.failures import AgentError as AgentError
from metarl_agents.benchmark.game_suites import GameSuite as GameSuite
from metarl_agents.benchmark.riddle_suite import RiddleSuite as RiddleSuite
from metarl_agents.benchmark.suites import SUITES as SUITES
from metarl_agents.benchmark.task_suites import AdaptationSuite as AdaptationSuite
from metarl_agents.benchmark.task_suites import TrialSuite as TrialSuite
from metarl_agents.benchmark.teams import Scrambled as Scrambled
from metarl_agents.report.formats import render as render
from metarl_agents.report.page import html_report as html_report
from metarl_agents.report.stored import load_stored as load_stored
from metarl_agents.results.pooling import compare as compare
from metarl_agents.results.pooling import over_seeds as over_seeds
from metarl_agents.results.records import Record as Record
from metarl_agents.results.records import Result as Result
from metarl_agents.results.storage import load_results as load_results
from metarl_agents.results.storage import save_results as save_results
from metarl_agents.results.trajectories import Trajectories as Trajectories
from metarl_agents.results.trajectories import load_trajectories as load_trajectories
from metarl_envs.intervals import Estimate as Estimate
