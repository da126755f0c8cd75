"""Finite MDPs in the forms that people keep them in."""

import json

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse, stats

from metarl_envs import exact, load_tasks, save_tasks

MDP = "metarl/TabularMDP-v0"
RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(3), (3, 2)), RNG.normal(size=(3, 2, 3))
BY_NEXT = {"transitions": P, "rewards_mean": R}


def sized(states=3, actions=2, lanes=None, **arguments):
    arguments |= {"num_states": states, "num_actions": actions, "reward_std": 0}
    return gym.make(MDP, **arguments) if lanes is None else gym.make_vec(MDP, lanes, **arguments)


def plain_optimum(toy, horizon):
    values = dict.fromkeys(toy.P, 0.0)
    for _ in range(horizon):
        values = {
            state: max(
                sum(p * (pay + (not done) * values[after]) for p, after, pay, done in outcomes)
                for outcomes in row.values()
            )
            for state, row in toy.P.items()
        }
    return sum(chance * values[state] for state, chance in enumerate(toy.initial_state_distrib))


def toy_text(name, **arguments):
    newest = max(each for each in gym.registry if each.startswith(f"{name}-v"))
    return gym.make(newest, **arguments).unwrapped


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("FrozenLake", {}),
        ("CliffWalking", {}),
        ("CliffWalking", {"is_slippery": True}),
        ("Taxi", {}),
    ],
)
def test_a_toy_text_env_has_the_optimum_of_its_own_table(name, arguments):
    toy = toy_text(name, **arguments)
    assert exact.optimal_values(toy, 16) == pytest.approx([plain_optimum(toy, 16)])


@pytest.mark.parametrize(("name", "arguments"), [("FrozenLake", {}), ("CliffWalking", {})])
def test_every_step_is_one_that_the_table_lists(name, arguments):
    toy = toy_text(name, **arguments)
    env = sized(len(toy.P), 4, horizon=1000)
    env.set_task(toy)
    act, endings = env.optimal_policy(toy), 0
    state = env.reset(seed=0)[0].argmax()
    for action in np.random.default_rng(0).integers(12, size=600):
        action = action if action < 4 else act(np.eye(len(toy.P))[[state]], 0, 0)[0]
        seen, reward, ended, _, _ = env.step(action)
        assert (seen.argmax(), reward, ended) in [outcome[1:] for outcome in toy.P[state][action]]
        state, endings = (env.reset()[0] if ended else seen).argmax(), endings + ended
        assert not ended or toy.initial_state_distrib[state] == 1
    assert endings > 3


def test_a_bare_table_starts_where_it_is_told_and_reads_from_json(tmp_path):
    toy = toy_text("CliffWalking")
    assert exact.optimal_values(toy.P, 50) == [-14]
    task = {"transitions": toy.P, "start": 36}
    (tmp_path / "cliff.json").write_text(json.dumps(task, default=int))
    assert exact.optimal_values(load_tasks(tmp_path / "cliff.json"), 50) == [-13]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_played_returns_agree_with_the_exact_value(mode):
    task = {**BY_NEXT, "terminal": [False, False, True], "start": [0.25, 0.75, 0]}
    envs = sized(lanes=20_000, horizon=4, autoreset_mode=mode)
    envs.set_task(task)
    seen, _ = envs.reset(seed=0)
    assert seen.mean(axis=0) == pytest.approx(task["start"], abs=0.01)
    returns, alive, rng = np.zeros(20_000), np.ones(20_000, bool), np.random.default_rng(0)
    for _ in range(4):
        seen, rewards, ended, _, _ = envs.step(rng.integers(2, size=20_000))
        assert np.isin(rewards[alive], R).all()
        returns, alive = returns + alive * rewards, alive & ~ended
    assert stats.ttest_1samp(returns, envs.uniform_values(task)[0]).pvalue > 1e-3
    assert mode == "NextStep" or not seen[:, 2].any()


@pytest.mark.parametrize(
    "form",
    [
        {"transitions": P, "rewards_next": R},
        {"transitions": P[None], "rewards_mean": R[None]},
        {"transitions": P.swapaxes(0, 1), "rewards_mean": R.swapaxes(0, 1), "actions_first": True},
        {
            "transitions": [sparse.csr_matrix(each) for each in P.swapaxes(0, 1)],
            "rewards_mean": np.array([sparse.coo_matrix(each) for each in R.swapaxes(0, 1)]),
            "actions_first": True,
        },
        {"transitions": tuple(map(sparse.csr_array, P)), "rewards_mean": R, "actions_first": False},
    ],
)
def test_each_form_gives_the_same_task(form):
    task = sized().read_tasks(form)
    assert task == sized().read_tasks(BY_NEXT)
    np.testing.assert_allclose(task.rewards_mean[0], (P * R).sum(axis=-1))


def test_a_toolboxs_rewards_by_pair_or_by_state_keep_their_axes():
    for rewards, means in [(R[..., 0], R[..., 0]), (R[:, 0, 0], R[:, [0, 0], 0])]:
        form = {"transitions": P.swapaxes(0, 1), "rewards_mean": rewards, "actions_first": True}
        np.testing.assert_array_equal(sized().read_tasks(form).rewards_mean[0], means)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({**BY_NEXT, "transitions": P.swapaxes(0, 1)}, "add 'actions_first': True"),
        ({**BY_NEXT, "actions_first": True}, "without 'actions_first'"),
        ({**BY_NEXT, "actions_first": "no"}, "True or False"),
        ({**BY_NEXT, "transitions": [sparse.eye(3)] * 3}, "one for each action"),
        ({**BY_NEXT, "start": 3}, "start is 3; it must be a state from 0 to 2"),
        ({**BY_NEXT, "start": [0.5, 0.2, 0]}, "start sums to 0.7"),
        ({**BY_NEXT, "start": [0, 1]}, "start must be a state's number or"),
        ({**BY_NEXT, "terminal": [0, 2, 0]}, r"terminal\[1\] is 2"),
        ({**BY_NEXT, "terminal": [2]}, r"terminal \(1,\)"),
        ({"transitions": P, "rewards_mean": R[..., 0], "rewards_next": R}, "not the mean of"),
        ({0: {0: [(1.0, 1, 0, False)]}}, r"P\[0\]\[0\] .* next state must be"),
        ({0: {0: [(1.0, 0, 0)]}}, r"P\[0\]\[0\] must list"),
        ({0: {0: [(0.5, 0, 0, False)]}}, "sums to 0.5"),
        ({0: {0: [(0.5, 0, 0, False), (0.5, 0, 0, True)]}}, "both ends the episode and does not"),
        ({1: {0: [(1.0, 0, 0, False)]}}, "keys count from 0"),
    ],
)
def test_a_wrong_or_ambiguous_form_is_named(task, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sized().set_task(task)


def test_tasks_with_and_without_the_optional_arrays_share_a_vector_env_and_a_file(tmp_path):
    plain = {"transitions": P, "rewards_mean": np.ones((3, 2))}
    short = {**BY_NEXT, "start": 2, "terminal": [True] * 3}
    together, by_mask = sized(lanes=2), sized(lanes=2)
    together.set_tasks([plain, short])
    by_mask.set_task(plain)
    by_mask.set_tasks(short, np.array([False, True]))
    assert together.get_tasks() == by_mask.get_tasks()
    assert by_mask.reset(seed=0)[0].argmax(axis=1).tolist() == [0, 2]
    _, rewards, ended, _, _ = by_mask.step([0, 0])
    assert (rewards[0], rewards[1] in R[2, 0], ended.tolist()) == (1, True, [False, True])
    save_tasks(tmp_path / "both.npz", [plain, short])
    assert load_tasks(tmp_path / "both.npz") == together.get_tasks()
    with pytest.raises(ValueError, match="give them as a list"):
        together.read_tasks(plain) + together.read_tasks(short)
