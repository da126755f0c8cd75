"""The grids and the semi-circle of published papers, against their rules and brute force."""

import itertools
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from metarl_envs import exact
from metarl_envs.families.checking import try_out

STAY, UP, RIGHT, DOWN, LEFT = range(5)
SPLITS = ("train", "validation", "test")


def make(name, **arguments):
    return gym.make(f"metarl/{name}-v0", **arguments)


def walk(env, task, moves):
    cells = [env.reset(options={"task": task})[0].argmax()]
    steps = [env.step(move) for move in moves]
    return cells + [step[0].argmax() for step in steps], [step[1] for step in steps]


def first_episodes(envs, act):
    seen, _ = envs.reset(seed=0)
    earned, alive = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    for step in range(envs.horizon):
        seen, rewards, ended, _, _ = envs.step(act(seen, step, earned))
        earned, alive = earned + alive * rewards, alive & ~ended
    assert not alive.any()
    return earned


def test_every_built_in_family_passes_the_check_that_a_users_gets(env_id):
    assert try_out(gym.make(env_id).distribution) is None


def test_varibads_grid_pays_on_the_goal_and_costs_elsewhere():
    env = make("VariBADGrid")
    cells, rewards = walk(env, {"goal_cell": 2}, [UP, LEFT, RIGHT, RIGHT, STAY, UP, DOWN])
    assert cells == [0, 0, 0, 1, 2, 2, 2, 7]
    assert rewards == [-0.1, -0.1, -0.1, 1, 1, 1, -0.1]
    goals, counts = np.unique(env.sample_tasks(2000, seed=0).goal_cell, return_counts=True)
    assert set(range(25)) - set(goals) == {0, 1, 5, 6}
    assert stats.chisquare(counts).pvalue > 1e-3
    assert 4 * env.optimal_values({"goal_cell": goals}).mean() == pytest.approx(310 / 7)


def test_the_dark_room_starts_in_the_centre_and_has_its_known_optimum():
    env = make("DarkRoom")
    assert walk(env, {"goal_cell": 31}, [UP, STAY, UP]) == ([40, 31, 31, 22], [1, 1, 0])
    assert env.optimal_values({"goal_cell": np.arange(81)}).mean() == pytest.approx(1340 / 81)


def test_the_door_pays_once_and_only_after_the_key():
    env, moves = make("KeyToDoor"), [RIGHT, RIGHT, STAY, LEFT, STAY, RIGHT, LEFT]
    cells, rewards = walk(env, {"key_cell": 42, "door_cell": 41}, moves)
    assert (cells, rewards) == ([40, 41, 42, 42, 41, 41, 42, 41], [0, 1, 0, 1, 0, 0, 0])
    assert walk(env, {"key_cell": 40, "door_cell": 40}, [STAY] * 3)[1] == [1, 1, 0]


def test_a_random_start_is_any_cell():
    envs = gym.make_vec("metarl/KeyToDoor-v0", 4000, random_start=True)
    assert stats.chisquare(envs.reset(seed=0)[0].sum(axis=0, dtype=float)).pvalue > 1e-3


def test_the_semi_circle_pays_within_a_fifth_of_its_goal():
    env = make("SemiCircle")
    env.reset(options={"task": {"angle": np.pi / 2}})
    steps = [env.step([0, speed]) for speed in [5] * 7 + [0.09, 0.02, 0.1, 0.1, 0.1, 0.1]]
    assert [step[1] for step in steps] == [0] * 8 + [1] * 4 + [0]
    assert not any(step[2] for step in steps)
    assert env.optimal_values({"angle": [np.pi / 4, 3.0]}).tolist() == [55, 53]
    assert stats.kstest(env.sample_tasks(2000, seed=0).angle / np.pi, "uniform").pvalue > 1e-3
    with pytest.raises(ValueError, match=r"env\.optimal_values"):
        exact.optimal_values(env.task, 60)


@pytest.mark.parametrize(
    ("name", "sizes"), [("DarkRoom", [61, 10, 10]), ("KeyToDoor", [4921, 820, 820])]
)
def test_the_splits_divide_the_goals_between_them(name, sizes):
    env, found = make(name), []
    for split in SPLITS:
        tasks = env.sample_tasks(80_000, seed=0, split=split) + env.sample_tasks(9, split=split)
        found.append(set(zip(*tasks.arrays.values(), strict=True)))
    assert [len(each) for each in found] == sizes
    assert len(set.union(*found)) == sum(sizes)


def test_the_dark_rooms_held_out_goals_are_pinned():
    goals = make("DarkRoom").sample_tasks(200, seed=0, split="test").goal_cell
    assert sorted(set(goals)) == [9, 17, 30, 44, 54, 61, 71, 76, 78, 80]


@pytest.mark.parametrize("cell", [-1, 81, 2.5])
def test_a_goal_outside_the_room_is_named(cell):
    with pytest.raises(ValueError, match=r"goal_cell is .* from 0 to 80"):
        make("DarkRoom").set_task({"goal_cell": cell})


@pytest.mark.parametrize("name", ["VariBADGrid", "DarkRoom", "KeyToDoor"])
def test_exact_values_equal_those_of_every_sequence_of_moves(name):
    plans = np.array(list(itertools.product(range(5), repeat=4)))
    envs = gym.make_vec(f"metarl/{name}-v0", 6 * len(plans), size=3, horizon=4)
    tasks = envs.sample_tasks(6, seed=0)
    envs.set_tasks(tasks)
    policy = np.random.default_rng(0).dirichlet(np.ones(5), 9)
    chance = np.ones(envs.num_envs)

    def act(seen, step, earned):
        moves = np.tile(plans[:, step], 6)
        chance[:] *= policy[seen.argmax(axis=1), moves]
        return moves

    returns = first_episodes(envs, act).reshape(6, -1)
    assert envs.optimal_values(tasks) == pytest.approx(returns.max(axis=1))
    assert envs.uniform_values(tasks) == pytest.approx(returns.mean(axis=1))
    expected = (returns * chance.reshape(6, -1)).sum(axis=1)
    assert envs.policy_values(tasks, policy) == pytest.approx(expected)


def test_the_optimal_policy_earns_the_optimal_value(env_id):
    envs = gym.make_vec(env_id, 400)
    tasks = envs.sample_tasks(400, seed=0)
    envs.set_tasks(tasks)
    gaps = first_episodes(envs, envs.optimal_policy(tasks)) - envs.optimal_values(tasks)
    noisy = "MDP" in env_id or "Bandit" in env_id
    assert stats.ttest_1samp(gaps, 0).pvalue > 1e-3 if noisy else abs(gaps).max() < 1e-5


def test_the_optimal_policy_also_takes_whole_histories(env_id):
    envs = gym.make_vec(env_id, 3)
    act, seen = envs.optimal_policy(envs.sample_tasks(3)), envs.reset(seed=0)[0]
    later = envs.step(envs.action_space.sample())[0]
    whole = act(np.stack([seen, later], axis=1), np.zeros((3, 2), int), np.tile([0, 1], (3, 1)))
    np.testing.assert_array_equal(whole, np.stack([act(seen, 0, 0), act(later, 0, 1)], axis=1))


def test_following_the_bayes_optimal_route_earns_521_fourteenths():
    env = make("VariBADGrid")
    route, totals = env.distribution.bayes_optimal_route(4), []
    for goal in env.distribution.goal_cells():
        act, total, found = env.optimal_policy({"goal_cell": goal}), 0, False
        for episode, step in itertools.product(range(4), range(15)):
            if not step:
                seen, _ = env.reset(options={"task": {"goal_cell": goal}})
            move = act(seen[None], step, 0)[0] if found else route[episode][step]
            seen, reward, *_ = env.step(move)
            total, found = total + reward, found or reward > 0
        totals.append(total)
    assert np.mean(totals) == pytest.approx(521 / 14) == env.bayes_optimal_value(4)


@pytest.mark.parametrize(
    ("size", "horizon", "episodes"), [(3, 1, 2), (3, 3, 3), (3, 6, 2), (4, 4, 3)]
)
def test_the_bayes_optimal_value_equals_backward_induction_on_beliefs(size, horizon, episodes):
    env = make("VariBADGrid", size=size, horizon=horizon)
    moves = env.dynamics.successors.tolist()

    @cache
    def value(time, cell, possible):
        if time == episodes * horizon:
            return 0.0

        def after(arrived):
            onward = arrived if (time + 1) % horizon else 0
            hit, rest = (arrived in possible) / len(possible), possible - {arrived}
            found = hit and hit * (1 + value(time + 1, onward, frozenset([arrived])))
            return found + (len(rest) and (1 - hit) * (value(time + 1, onward, rest) - 0.1))

        return max(map(after, moves[cell]))

    prior = frozenset(env.distribution.goal_cells().tolist())
    assert env.bayes_optimal_value(episodes) == pytest.approx(value(0, 0, prior))


def test_a_bayes_optimal_value_is_none_where_it_is_out_of_reach():
    assert make("BernoulliBandit").bayes_optimal_value(10) == pytest.approx(6.659988)
    assert make("BernoulliBandit").bayes_optimal_value(100) is None
    assert make("VariBADGrid", size=9).bayes_optimal_value(4) is None


def test_frames_and_figures_show_the_key_the_door_and_the_agent():
    env = make("KeyToDoor", size=3, render_mode="ansi")
    seen, _ = env.reset(options={"task": {"key_cell": 5, "door_cell": 0}})
    assert env.render() == "KeyToDoor, step 0\nD . .\n. A K\n. . ."
    assert env.dynamics.landmarks(env.task) == {"key": (2, 1), "door": (0, 2)}
    assert env.dynamics.positions([seen, env.step(RIGHT)[0]]).tolist() == [[1, 1], [2, 1]]
    assert env.render() == "KeyToDoor, step 1, found the key\nD . .\n. . A\n. . ."
