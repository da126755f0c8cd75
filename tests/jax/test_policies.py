"""JAX policies scored by the benchmark, and the examples and the manual's page that do so."""

import re
import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from metarl_agents.benchmark import TrialSuite, evaluate
from metarl_agents.jax import JaxAgent, JaxTeam
from metarl_envs.jax import make

pytestmark = pytest.mark.libraries

ROOT = Path(__file__).parents[2]
BANDIT = "metarl/BernoulliBandit-v0"


def averager(params, memory, row, key):
    """The arm with the best posterior mean, from a trial's rows."""
    wins, pulls = memory[0] + row[1:6] * row[6], memory[1] + row[1:6]
    return ((wins + params) / (pulls + 2)).argmax(), (wins, pulls)


class PlainAverager:
    batched = True

    def __init__(self, spec, rng):
        self.wins, self.pulls = np.zeros((2, spec.num_tasks, 5))

    def act(self, observations):
        return ((self.wins + 1) / (self.pulls + 2)).argmax(axis=1)

    def observe(self, step):
        self.wins[np.arange(len(self.wins)), step.action] += step.reward
        self.pulls[np.arange(len(self.wins)), step.action] += 1


def test_a_recurrent_policy_scores_as_the_same_agent_in_numpy():
    agent = JaxAgent(
        averager, 1.0, make(BANDIT, trial_episodes=10)[0], (jnp.zeros(5), jnp.zeros(5))
    )
    ours, plain = (evaluate(x, "bandit-k5-n10-v0", num_tasks=300) for x in (agent, PlainAverager))
    assert ours.mean == plain.mean > 6


def test_without_trials_memory_lasts_one_episode_and_time_is_shown_as_in_training():
    suite = TrialSuite("steps-v0", "metarl/TabularMDP-v0", episodes=3, num_tasks=20)
    plain, timed = (make("metarl/TabularMDP-v0", time_feature=x)[0] for x in (False, True))
    counting = JaxAgent(lambda _, steps, seen, key: (steps // 2, steps + 1), None, plain, 0)
    clock = JaxAgent(lambda _, __, seen, key: ((seen[-1] * 5 + 0.1).astype(int), None), None, timed)
    assert evaluate(counting, suite).mean == evaluate(clock, suite).mean


def test_other_weights_are_told_apart_in_results():
    env, blank = make(BANDIT, trial_episodes=10)[0], (jnp.zeros(5), jnp.zeros(5))
    agents = (JaxAgent(averager, jnp.full(5, prior), env, blank) for prior in (1.0, 1.0, 1.5))
    first, same, other = (evaluate(x, "bandit-k5-n10-v0", num_tasks=4).weights for x in agents)
    assert first == same != other


def test_a_suite_of_other_spaces_is_refused():
    with pytest.raises(Exception, match="the policy's env has"):
        evaluate(JaxAgent(averager, 1.0, make(BANDIT)[0]), "mdp-10-v0", num_tasks=2)


def test_a_team_is_scored_exactly():
    team = JaxTeam(lambda last, day, seen, agent: (1 * (day == last), day + 1), 5, 0)
    assert evaluate(team, "switch-3-v0").mean == pytest.approx(351 / 729, abs=1e-12)


@pytest.mark.parametrize(
    ("example", "suite", "least"),
    [("jax_rl2.py", "bandit-k5-n10-v0", 6.4), ("jax_riddle.py", "switch-3-v0", 0.6)],
)
def test_an_example_learns(example, suite, least):
    """Random pulls earn 5, and the best silent prisoners 0.48."""
    agent = runpy.run_path(str(ROOT / "examples/libraries" / example))["train"](seed=0)
    assert evaluate(agent, suite).mean > least


def test_the_manuals_snippets_run(tmp_path, registries_restored):
    page = (ROOT / "docs/jax.md").read_text("utf-8")
    snippets = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (tmp_path / "page.py").write_text("\n".join(snippets), "utf-8")
    assert runpy.run_path(str(tmp_path / "page.py"))["result"].mean > 5.5
