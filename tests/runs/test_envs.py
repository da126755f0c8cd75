"""What a run does with the env that it is given, for each algorithm."""

import copy
from functools import partial
from itertools import cycle, product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.wrappers.utils import RunningMeanStd
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import MAML, RIAL, Agent, load
from metarl_agents.rl import TaskEnvs, running
from metarl_envs import colour_digit_v0, lewis_v0, switch_riddle_v0

pytestmark = pytest.mark.usefixtures("quick_ending")


def test_env_steps_are_those_that_the_env_played(agent):
    steps, made = [], []

    def make():
        made.append(env := agent.env(factor=2))
        env.step = lambda action, step=env.step: steps.append(1) or step(action)
        return env

    rows, made_agent = [], agent(make, lanes=3)
    source = made_agent.source
    if not agent.is_team:
        source.sample_tasks(4, np.random.default_rng(0))
    source.envs(3)
    steps.clear()  # the check that the envs play alike is no part of training
    made_agent.learn(4, callback=lambda row: rows.append((row["env_steps"], len(steps))))
    assert all(logged == played > 0 for logged, played in rows)
    assert 1 < len(made) <= 3


def test_a_budget_ends_with_the_iteration_that_meets_it_and_resumes(agent, files, tmp_path):
    totals = [row["env_steps"] for row in agent().learn(8).metrics]
    assert totals == sorted(set(totals))
    assert agent().learn(env_steps=totals[1]).iteration == 2
    whole = agent().learn(env_steps=totals[6] + 1, out=tmp_path / "whole")
    assert (whole.iteration, whole.env_steps, whole.finished) == (8, totals[7], True)
    for budget in (totals[2], totals[6] + 1, totals[6] + 1):
        agent().learn(env_steps=budget, out=tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    with pytest.raises(FileExistsError, match=f"already holds {totals[7]} env steps"):
        agent().learn(env_steps=totals[6], out=tmp_path / "parts")


def test_a_generator_that_play_has_made_changes_no_task():
    class Seeding(Walk):
        def reset(self, seed=None, options=None):
            self.rng = np.random.default_rng(seed)
            return super().reset()

    fresh, played = Seeding(), Seeding()
    played.reset()
    drawn = [TaskEnvs(env).sample_tasks(20, np.random.default_rng(0)) for env in (fresh, played)]
    assert drawn[0] == drawn[1]


def test_workers_change_no_file(family, files, tmp_path):
    env = family.env()
    wrap = BaseParallelWrapper if family.is_team else wrappers.NormalizeReward

    def make():
        return wrap(copy.deepcopy(env))

    for workers in (1, 2):
        family(make, lanes=4, workers=workers).learn(2, out=tmp_path / str(workers)).close()
    assert files(tmp_path / "1") == files(tmp_path / "2")


def test_a_changed_wrapper_is_another_run(agent, files, tmp_path):
    first = agent(agent.env(factor=2)).learn(1, out=tmp_path)
    before, other = files(tmp_path), agent(agent.env(factor=-2))
    with pytest.raises(FileExistsError, match=r"\.factor has changed.*resume=True"):
        other.learn(1, out=tmp_path)
    with pytest.raises(FileExistsError, match="another run"):
        other.learn(2).save(tmp_path)
    with pytest.raises(ValueError, match="another env"):
        load(tmp_path, env=agent.env(factor=-2))
    assert files(tmp_path) == before
    assert first.method()["env values"] != other.method()["env values"]
    assert agent(partial(agent.env, factor=2)).learn(1, out=tmp_path).method() == first.method()


def test_an_agent_may_go_on_with_an_env_that_you_changed(family, tmp_path):
    env = family.env(factor=2)
    agent = family(env).learn(1, out=tmp_path)
    env.factor = 3
    agent.learn(1, out=tmp_path)
    (note,) = load(tmp_path, env=family.env(3)).record.resumed
    assert note["iteration"] == 1 and note["changes"][0].endswith(".factor has changed")
    with pytest.raises(ValueError, match=r"factor has changed.*resume=True"):
        load(tmp_path, env=family.env(2))
    assert (
        len(load(tmp_path, env=family.env(2), resume=True).learn(1, out=tmp_path).record.resumed)
        == 2
    )


class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay, self.goal, self.steps = pay, 0, 0

    def sample_tasks(self, count):
        self.drawn = count
        return self.np_random.integers(2, size=count)

    def set_task(self, task):
        self.goal = task

    def reset(self, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 1, self.pay * (action == self.goal), self.steps == 2, False, {}


@pytest.mark.parametrize("lanes", [1, 4])
def test_an_env_that_training_has_played_is_the_same_env(agent, tmp_path, lanes):
    env = Walk() if not agent.is_team else agent.env(2)
    first = agent(env, lanes=lanes).learn(1, out=tmp_path)
    assert agent(env, lanes=lanes).learn(2, out=tmp_path).record.resumed == []
    assert load(tmp_path, env=env).check_inputs(env) == ""
    assert agent(env, lanes=lanes, seed=1).learn(1).method() == first.method()
    if not agent.is_team:
        env.set_task(1)
        env.step(0)
        assert agent(env, lanes=lanes, seed=2).learn(1).method() == first.method()
    env.added = 1
    with pytest.raises(FileExistsError, match="added has changed"):
        agent(env, lanes=lanes).learn(3, out=tmp_path)
    env.pay = env.factor = 5
    with pytest.raises(FileExistsError, match=r"(pay|factor) has changed"):
        agent(env, lanes=lanes).learn(3, out=tmp_path)


@pytest.mark.parametrize("agent", ["rial", "dial"], indirect=True)
def test_a_run_knows_its_data_by_the_contents(agent, state, tmp_path):
    def digits(name, shade=None):
        folder = tmp_path / name
        if shade is not None:
            folder.mkdir()
            images, labels = np.full((10, 2, 2), shade, "u1"), np.arange(10, dtype="u1")
            for split, (kind, array) in product(
                ["train", "t10k"], [("images-idx3", images), ("labels-idx1", labels)]
            ):
                head = np.array([0x800 + array.ndim, *array.shape], ">u4")
                (folder / f"{split}-{kind}-ubyte").write_bytes(head.tobytes() + array.tobytes())
        return colour_digit_v0.parallel_env(mnist=folder)

    whole = agent(digits("here", 9)).learn(1, out=tmp_path / "run").learn(1)
    (tmp_path / "here").rename(tmp_path / "there")
    assert load(tmp_path / "run").team()
    other = digits("here", 200)
    with pytest.raises(ValueError, match="cannot rebuild"):
        load(tmp_path / "run").learn(1)
    with pytest.raises(FileExistsError, match="the data of mnist has changed"):
        agent(other).learn(2, out=tmp_path / "run")
    assert state(agent(digits("there")).learn(2, out=tmp_path / "run")) == state(whole)
    assert load(tmp_path / "run").learn(1).iteration == 3


def test_an_env_that_changed_after_the_agent_was_made_is_saved_as_it_became(maml, mdp, tmp_path):
    agent = maml(mdp)
    mdp.step = lambda action, step=mdp.step: step(0)
    agent.learn(1).save(tmp_path)
    assert not load(tmp_path).record.env.rebuildable


def test_our_own_envs_are_known_by_their_names_alone(family, tmp_path):
    agent = family().learn(1, out=tmp_path)
    assert load(tmp_path, env=family.env()).method() == agent.method()
    assert agent.check_inputs(family.env()) == ""
    assert agent.record.sources == {}


def test_only_runs_that_differ_by_seed_have_one_method(maml):
    same = [maml(seed=1).learn(), maml(seed=2).learn(6), maml(seed=3).learn(2).learn()]
    others = [maml().learn(5), maml().learn(7), maml(tasks=5).learn(), maml().learn(env_steps=1)]
    assert len({str(agent.method()) for agent in same}) == 1
    assert len({str(agent.method()) for agent in [same[0], *others]}) == 5


@pytest.mark.parametrize(
    ("agent", "as_function"),
    [
        *zip(["maml", "meta-sgd", "anil", "cavia", "promp", "rl2"], cycle([False, True])),
        ("rl2", False),
    ],
    indirect=["agent"],
)
def test_running_statistics_are_saved_with_the_run(agent, state, files, tmp_path, as_function):
    def make():
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(agent.env()))

    def given():
        return make if as_function else make()

    whole = agent(given(), lanes=4).learn(3, out=tmp_path / "whole")
    for length in (1, 3):
        agent(given(), lanes=4).learn(length, out=tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    assert whole.statistics()["obs_rms.0.count"] > 50
    alone, fresh = load(tmp_path / "whole"), make()
    (alone.adapt if hasattr(alone, "adapt") else alone.agent)(fresh)
    np.testing.assert_equal(running.read(fresh), whole.statistics())
    assert state(load(tmp_path / "whole", env=given()).learn(1)) == state(whole.learn(1))


@pytest.mark.parametrize("agent", ["rial", "dial"], indirect=True)
def test_a_teams_running_statistics_resume_exactly(agent, files, tmp_path):
    class Counting(BaseParallelWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.paid = RunningMeanStd()

        def step(self, actions):
            seen, rewards, *rest = self.env.step(actions)
            self.paid.update(np.array([*rewards.values()]))
            return seen, {name: pay - self.paid.mean for name, pay in rewards.items()}, *rest

    whole = agent(Counting(agent.env())).learn(6, out=tmp_path / "whole")
    for length in (2, 6):
        agent(Counting(agent.env())).learn(length, out=tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    # The games that score the team count neither as steps nor in the statistics.
    assert whole.statistics()["paid.0.count"] == pytest.approx(3 * whole.env_steps, abs=0.01)


def test_an_agent_does_not_adapt_without_the_normaliser_of_its_observations(maml, mdp):
    maml(wrappers.NormalizeReward(mdp)).learn(1).adapt(mdp)
    with pytest.raises(ValueError, match="wrap it as it was wrapped"):
        maml(wrappers.NormalizeObservation(mdp)).learn(1).adapt(mdp)


def mdp_of(name="TabularMDP", **arguments):
    return gym.make(f"metarl/{name}-v0", **arguments)


def seen_as(function, env=None):
    env = env or mdp_of()
    return wrappers.TransformObservation(env, function, env.observation_space)


def turned(by, env=None):
    return wrappers.TransformAction(env or mdp_of(), lambda action: (action + by) % 5, None)


class EasyTasks(gym.Wrapper):
    def sample_tasks(self, count, seed=None):
        return mdp_of(concentration=0.1).unwrapped.sample_tasks(count, seed)


SHIFTS = {
    "trained with horizon=5": (lambda: mdp_of(horizon=5), mdp_of),
    "trained on metarl/GarnetMDP-v0": (lambda: mdp_of("GarnetMDP"), mdp_of),
    "in EasyTasks": (lambda: EasyTasks(mdp_of()), mdp_of),
    "in ClipReward": (lambda: wrappers.ClipReward(mdp_of(), 0), mdp_of),
    "with reward_std=0": (lambda: seen_as(np.flip, mdp_of(reward_std=0)), lambda: seen_as(np.flip)),
    "with concentration=9": (lambda: turned(1, mdp_of(concentration=9)), lambda: turned(1)),
}
OTHER_MEANINGS = {
    "takes observations in": (lambda: mdp_of(num_states=9), mdp_of),
    "gives actions in": (lambda: mdp_of(num_actions=4), mdp_of),
    "another kind of env": (lambda: mdp_of(num_states=9, time_feature=True), mdp_of),
    "TransformObservation may change observations": (lambda: seen_as(np.flip), mdp_of),
    "NormalizeObservation may change observations": (
        mdp_of,
        lambda: wrappers.NormalizeObservation(mdp_of()),
    ),
    "observations, and is not as in training": (
        lambda: seen_as(np.flip),
        lambda: seen_as(np.negative),
    ),
    "TransformAction may change actions": (
        lambda: turned(1, mdp_of("BernoulliBandit")),
        lambda: mdp_of("BernoulliBandit"),
    ),
    "actions, and is not as in training": (lambda: turned(1), lambda: turned(2)),
    "one agent, and this env is for a team of 3": (mdp_of, switch_riddle_v0.parallel_env),
}


@pytest.mark.parametrize("words", SHIFTS)
def test_a_shifted_prior_is_labelled(words, tmp_path):
    trained_on, scored_on = SHIFTS[words]
    MAML(trained_on()).save(tmp_path)
    agent = load(tmp_path)
    assert words in agent.check_inputs(scored_on())
    assert agent.check_inputs(trained_on()) == ""


@pytest.mark.parametrize("words", OTHER_MEANINGS)
def test_inputs_that_mean_something_else_are_refused(words, tmp_path):
    trained_on, scored_on = OTHER_MEANINGS[words]
    MAML(trained_on()).save(tmp_path)
    with pytest.raises(ValueError, match=words):
        load(tmp_path).check_inputs(scored_on())


@pytest.mark.parametrize("name", ["rl2", "rl3"])
def test_rewards_are_inputs_to_an_agent_with_memory(name):
    with pytest.raises(ValueError, match="ClipReward may change rewards"):
        Agent(wrappers.ClipReward(mdp_of(), 0), algorithm=name).check_inputs(mdp_of())


def test_a_team_knows_other_rules_from_another_game(rial):
    team = rial(switch_riddle_v0.parallel_env(max_cycles=9))
    assert team.check_inputs(switch_riddle_v0.parallel_env()) == "trained with max_cycles=9"
    for other in ({"num_agents": 4}, {"self_knowledge": True}, {"message_bits": 2}):
        with pytest.raises(ValueError, match="cannot be scored"):
            team.check_inputs(switch_riddle_v0.parallel_env(**other))


@pytest.mark.parametrize("argument", ["noise", "cost"])
def test_a_clear_channel_is_another_env_than_one_with_noise_or_cost(argument, tmp_path):
    envs = {0: lewis_v0.parallel_env(), 0.5: lewis_v0.parallel_env(**{argument: 0.5})}
    for own, other in [(0.5, 0), (0, 0.5)]:
        team = RIAL(envs[own], batch_size=4, width=8, score_games=4).learn(1)
        assert team.check_inputs(envs[own]) == ""
        assert team.check_inputs(envs[other]) == f"trained with {argument}={own}"
        team.save(tmp_path / str(own))
        with pytest.raises(ValueError, match=f"{argument} is {own}, not {other}"):
            load(tmp_path / str(own), env=envs[other])
