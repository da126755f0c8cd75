"""The two controls: no memory, and the task shown."""

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import MultiTaskPPO, evaluate, load
from metarl_agents.benchmark import TrialSuite, render
from metarl_agents.memory.multi_task import task_inputs

QUICK = {"trial_episodes": 2, "tasks": 48, "iterations": 12}


def test_without_the_task_it_learns_what_tasks_share_and_cannot_adapt(arms):
    class Uneven(arms):
        def sample_tasks(self, count):
            return [{"arm": int(draw < 0.7)} for draw in self.np_random.random(count)]

    agent = MultiTaskPPO(Uneven, **QUICK).learn()
    result = evaluate(agent, TrialSuite("uneven-v0", Uneven, episodes=2, num_tasks=400))
    # Uniform play earns 1/3, the likelier arm 0.7, and a memory 1 in the second episode.
    assert list(result.curve) == pytest.approx([0.7, 0.7], abs=0.08)


def test_with_the_task_it_needs_no_exploring_and_its_row_says_so(arms, play, tmp_path):
    MultiTaskPPO(arms, sees_task=True, **QUICK).learn().save(tmp_path)
    agent = load(tmp_path, arms)
    result = evaluate(agent, TrialSuite("arms-v0", arms, episodes=2, num_tasks=100))
    assert result.curve[0] > 0.9
    assert "sees the task" in render(result)
    env = arms()
    env.set_task({"arm": 2})
    assert np.mean([step.reward for step in play(agent.agent(task={"arm": 2}), env, 20)]) > 0.8
    with pytest.raises(ValueError, match="task="):
        agent.agent()


def test_one_of_our_suites_hands_over_its_tasks_and_a_run_resumes(tmp_path):
    env = gym.make("metarl/BernoulliBandit-v0")
    agent = MultiTaskPPO(env, sees_task=True, tasks=100, iterations=20).learn(19)
    agent.save(tmp_path)
    assert list(load(tmp_path).learn().metrics) == list(agent.learn().metrics)
    # Without the task, no agent earns over 6.66.
    assert evaluate(agent, "bandit-k5-n10-v0", num_tasks=500).ci95[0] > 6.66


def test_indices_are_one_hot_other_numbers_standardised_and_constants_dropped():
    tasks = [{"door": 0, "size": 3, "wind": [0.5]}, {"door": 4, "size": 3, "wind": [2.5]}]
    assert task_inputs(tasks).T.tolist() == [[0, 0, 0], [0, 4, 0], [2, 1.5, 1]]
    with pytest.raises(TypeError, match="tasks of numbers"):
        task_inputs([{"name": "push"}])
