"""A subclass of an agent trains, resumes, sweeps and loads with no other step."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch import nn

from metarl_agents import MAML, Agent, load, sweep
from metarl_agents.rl.extras import Extendable

pytestmark = pytest.mark.usefixtures("quick_ending")


def test_one_that_changes_nothing_trains_as_its_parent(agent, tmp_path):
    class Variant(agent.algorithm.trainer):
        pass

    for factor in (None, 2):
        ours, folder = agent(agent.env(factor)).learn(2), tmp_path / str(factor)
        Variant(agent.env(factor), **agent.settings).learn(2).save(folder)
        loaded = load(folder, algorithm=Variant)
        assert type(loaded) is Variant
        assert list(loaded.metrics) == list(ours.metrics)
    assert type(Agent(agent.env(), algorithm=Variant, **agent.settings)) is Variant


def test_an_extra_loss_is_trained_resumed_swept_and_loaded(agent, state, files, tmp_path):
    if not issubclass(agent.algorithm.trainer, Extendable):
        pytest.skip("it has no memory to add a loss on")

    class Predicting(agent.algorithm.trainer):
        @dataclasses.dataclass(frozen=True)
        class Config(agent.algorithm.config):
            weight: float = 1.0

        def extra_modules(self):
            return {"head": nn.Linear(self.state_size, 1)}

        def extra_loss(self, batch):
            errors = self.extras["head"](batch.states)[..., 0] - batch.rewards
            return self.config.weight * errors[batch.alive].square().mean()

    def made(**settings):
        return Predicting(agent.env(), **agent.settings, **settings)

    def head(trained):
        return trained.extras["head"].weight.tolist()

    whole = made().learn(out=tmp_path / "whole")
    assert head(whole) != head(made(weight=0.0).learn())
    made().learn(2, out=tmp_path / "parts")
    made().learn(out=tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    with ThreadPoolExecutor(1) as executor:
        keywords = {"env": agent.env, "executor": executor, **agent.settings}
        (run,) = sweep(Predicting, tmp_path / "sweep", seeds=[0], **keywords).runs
    loaded = load(run.folder, algorithm=Predicting)
    assert (state(loaded), head(loaded)) == (state(whole), head(whole))


def test_an_argument_of_its_constructor_tells_runs_apart(family, tmp_path):
    class Weighted(family.algorithm.trainer):
        def __init__(self, env, weight=0.1, **settings):
            super().__init__(env, **settings)
            self.weight = weight

    def made(weight):
        return Weighted(family.env(), weight=weight, **family.settings)

    first = made(0.987654).learn(1, out=tmp_path)
    assert "0.987654" not in (tmp_path / "config.json").read_text()
    assert made(0.987654).learn(1, out=tmp_path).method() == first.method()
    assert made(0.5).learn(1).method() != first.method()
    with pytest.raises(FileExistsError, match="the argument weight has changed"):
        made(0.5).learn(1, out=tmp_path)
    with pytest.raises(ValueError, match="the argument weight has changed"):
        load(tmp_path, algorithm=Weighted)
    assert load(tmp_path, algorithm=Weighted, weight=0.987654).weight == 0.987654


def test_a_constructor_that_names_a_setting_is_given_it(family, tmp_path):
    class Seeded(family.algorithm.trainer):
        def __init__(self, env, seed=0, **settings):
            super().__init__(env, seed=seed, **settings)

    class Fixed(family.algorithm.trainer):
        def __init__(self, env, **settings):
            super().__init__(env, seed=5, **settings)

    with ThreadPoolExecutor(1) as executor:
        keywords = {"env": family.env, "executor": executor, **family.settings, "iterations": 1}
        runs = sweep(Seeded, tmp_path, seeds=[0, 1], **keywords).runs
    first, second = (load(run.folder, algorithm=Seeded) for run in runs)
    assert second.config.seed == 1
    assert list(first.metrics) != list(second.metrics)
    with pytest.raises(ValueError, match="seed is 5, not 0"):
        Agent(family.env(), algorithm=Fixed)


def test_the_defaults_and_attributes_that_it_declares_count(family, tmp_path):
    declared = {key: value for key, value in family.settings.items() if key != "iterations"}
    fields = [(key, type(value), value) for key, value in (declared | {"env_steps": 50}).items()]

    def variant(value):
        class Mine(family.algorithm.trainer):
            Config = dataclasses.make_dataclass(
                "Config", fields, bases=(family.algorithm.config,), frozen=True
            )
            weight = value

        return Mine(family.env())

    config = variant(1).learn(1, out=tmp_path).config
    assert {key: getattr(config, key) for key in declared} == declared
    assert (config.env_steps, config.iterations) == (50, None)
    with pytest.raises(FileExistsError, match=r"Mine\.weight has changed"):
        variant(2).learn(1, out=tmp_path)


def test_a_hook_that_maml_does_not_call_is_refused(mdp):
    class Hooked(MAML):
        def extra_loss(self, batch):
            return 0.0

    with pytest.raises(TypeError, match="extra_loss, which MAML's family does not call"):
        Hooked(mdp).learn(1)


def test_a_network_that_would_be_lost_is_refused(family):
    class Forgetful(family.algorithm.trainer):
        def __init__(self, env, **settings):
            super().__init__(env, **settings)
            self.added = nn.Linear(3, 3)

    forgetful = Forgetful(family.env(), **family.settings)
    with pytest.raises(ValueError, match=r"Forgetful\.added would be neither trained nor saved"):
        forgetful.learn(1)
    forgetful.added.requires_grad_(False)
    assert forgetful.learn(1).iteration == 1


def test_a_setting_outside_a_dataclass_is_refused(family):
    class Undecorated(family.algorithm.trainer):
        class Config(family.algorithm.config):
            weight: float = 1.0

    with pytest.raises(TypeError, match=r"@dataclass.* adds weight"):
        Undecorated(family.env())


def test_env_steps_is_the_length_that_schedules_follow(agent, files, tmp_path):
    def made(env_steps):
        return agent(iterations=None, env_steps=env_steps)

    budget, shares = 2 * agent().learn(2).env_steps, []
    whole = made(budget)
    whole.learn(out=tmp_path / "whole", callback=lambda row: shares.append(whole.progress))
    totals = [row["env_steps"] for row in whole.metrics]
    assert totals[-2] < budget <= totals[-1]
    assert shares == [min(total / budget, 1) for total in totals]
    made(budget).learn(1, out=tmp_path / "parts")
    with pytest.raises(FileExistsError, match="schedules of another length"):
        made(1).learn(out=tmp_path / "parts")
    made(float(budget)).learn(out=tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    longer = made(2 * budget).learn(out=tmp_path / "whole")
    assert longer.env_steps >= 2 * budget
    assert longer.method()["resumed"] == f"env_steps was {budget}"
