import copy
import json
import os
import pickle
import shutil
import sys

import gymnasium as gym
import numpy as np
import pytest
import safetensors.torch
import torch
from pettingzoo.utils import BaseParallelWrapper

import metarl_agents
from metarl_agents import MAML, load
from metarl_agents.registry import shipped_agents
from metarl_agents.runs.folder import claim
from metarl_agents.runs.spaces import describe_spaces
from metarl_envs import switch_riddle_v0


def doubled(env):
    return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)


def test_every_public_name_resolves():
    assert all(callable(getattr(metarl_agents, name)) for name in metarl_agents.__all__)
    assert not hasattr(metarl_agents, "MAMLL")


def test_a_loaded_agent_trains_on_as_if_never_saved(agent, state, tmp_path):
    folder = tmp_path / "mon café" / "run 1"
    agent().learn(5).save(folder)
    loaded, whole = load(folder), agent().learn(9)
    assert type(loaded) is type(whole)
    assert loaded.config == whole.config
    assert state(loaded.learn(4)) == state(whole)


def test_learn_runs_to_the_planned_length_and_then_as_asked(maml):
    agent = maml(iterations=3)
    assert [agent.learn().iteration, agent.learn().iteration] == [3, 3]
    assert [row["iteration"] for row in agent.learn(iterations=2).metrics] == [1, 2, 3, 4, 5]


def test_a_pickled_agent_learns_as_the_original_and_apart_from_it(agent, state):
    original = agent().learn(2)
    twins = [pickle.loads(pickle.dumps(original)).learn(2), copy.deepcopy(original).learn(2)]
    assert original.iteration == len(original.metrics) == 2
    assert state(twins[0]) == state(twins[1]) == state(original.learn(2)) != state(agent().learn(2))


def test_a_pickled_agent_has_its_env_as_it_stood(family, state):
    env = family.env(factor=2)
    for given in (env, lambda: family.env(factor=3)):
        original = family(given).learn(1)
        env.factor = 3
        assert state(pickle.loads(pickle.dumps(original)).learn(1)) == state(original.learn(1))


def test_another_default_device_changes_nothing(agent, state, tmp_path):
    def life(folder):
        agent().learn(2).save(folder)
        loaded, env = load(folder).learn(1), agent.env()
        seen, _ = env.reset(seed=0)
        if agent.is_team:
            (player := loaded.team()).reset()
        else:
            player = loaded.adapt(env) if hasattr(loaded, "adapt") else loaded.agent()
        return state(loaded), player.act(seen)

    with torch.device("meta"):
        under_meta = life(tmp_path / "meta")
        assert torch.empty(0).is_meta
    assert under_meta == life(tmp_path / "cpu")


def test_a_link_to_a_folder_that_is_yet_to_be_made_is_followed(maml, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "disk/run")
    maml().save(tmp_path / "link")
    assert load(tmp_path / "disk/run").iteration == 0
    with pytest.raises(NotADirectoryError, match=r"config\.json is a file"):
        maml().save(tmp_path / "link/config.json/run")


def test_the_checkpoint_is_ordinary_safetensors(maml, tmp_path):
    agent = maml().learn(1)
    agent.save(tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "checkpoint.safetensors")
    assert torch.equal(tensors["layer1.weight"], agent.policy.layer1.weight)


def test_loading_writes_nothing(maml, files, tmp_path):
    maml().learn(1).save(tmp_path)
    (tmp_path / ".metarl.lock").unlink(missing_ok=True)
    before = files(tmp_path)
    load(tmp_path)
    assert files(tmp_path) == before


def test_a_later_stage_replaces_an_earlier_and_leaves_other_files(maml, state, tmp_path):
    agent = maml().learn(2)
    agent.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    maml().learn(2).save(tmp_path)  # the same script, run again
    agent.learn(2).save(tmp_path)
    assert state(load(tmp_path)) == state(agent)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_save_never_destroys_another_run(maml, rial, files, tmp_path):
    maml().learn(2).save(tmp_path)
    before = files(tmp_path)
    by_hand, diverged = maml().learn(2), maml()
    for changed in (by_hand, diverged):
        changed.policy.layer1.weight.data += 1
    others = {
        "seed is 0, not 1": maml(seed=1).learn(3),
        "horizon is 3, not 4": maml(
            gym.make("metarl/TabularMDP-v0", num_states=3, num_actions=2, horizon=4)
        ),
        "its algorithm is maml": rial(),
        "at iteration 1, does not continue": maml().learn(1),
        "at iteration 2, does not continue": by_hand,
        "at iteration 3, does not continue": diverged.learn(3),
    }
    for message, other in others.items():
        with pytest.raises(FileExistsError, match=message):
            other.save(tmp_path)
        with pytest.raises(FileExistsError):
            other.learn(0, out=tmp_path)
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["thesis.tex", "config.json", "metrics.jsonl", ".hidden"])
def test_a_folder_of_other_files_is_refused_untouched(maml, files, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises((FileExistsError, ValueError), match=name):
        maml().save(tmp_path)
    with pytest.raises(NotADirectoryError, match="is a file"):
        maml().save(tmp_path / name)
    assert files(tmp_path) == {name: b"{}"}


def test_a_folder_in_use_is_refused_but_can_be_read(maml, tmp_path):
    agent = maml().learn(1)
    agent.save(tmp_path)
    with claim(tmp_path):
        with pytest.raises(BlockingIOError, match="in use by another process"):
            maml().learn(out=tmp_path)
        assert load(tmp_path).iteration == 1


def test_a_slim_team_is_smaller_and_plays_the_same(rial, files, tmp_path):
    agent = rial().learn(3)
    agent.save(tmp_path / "full")
    agent.save(tmp_path / "slim", slim=True)
    size = lambda name: (tmp_path / name / "checkpoint.safetensors").stat().st_size  # noqa: E731
    assert size("slim") < 0.7 * size("full")
    assert load(tmp_path / "slim").summary() == agent.summary()
    assert load(tmp_path / "slim").learn(1).iteration == 4
    before = files(tmp_path / "full")
    for more in (0, 1):
        with pytest.raises(FileExistsError):
            agent.learn(more).save(tmp_path / "full", slim=True)
    assert files(tmp_path / "full") == before


def test_a_run_on_a_wrapped_env_acts_without_it_but_trains_only_with_it(maml, mdp, state, tmp_path):
    agent = maml(doubled(mdp)).learn(1)
    agent.save(tmp_path)
    alone = load(tmp_path)
    observation, _ = mdp.reset(seed=0)
    assert alone.adapt(mdp).act(observation) == agent.adapt(mdp).act(observation)
    for needs_env in (alone.learn, alone.summary):
        with pytest.raises(ValueError, match=r"TransformReward.*load\(path, env=env\)"):
            needs_env()
    with pytest.raises(ValueError, match=r"another env .*TransformReward"):
        load(tmp_path, env=mdp)
    with pytest.raises(FileExistsError, match="TransformReward"):
        maml(mdp).learn(out=tmp_path)
    assert state(load(tmp_path, env=doubled(mdp)).learn(1)) == state(agent.learn(1))


def test_a_wrappers_arguments_tell_runs_apart(maml, mdp, tmp_path):
    maml(gym.wrappers.TimeLimit(mdp, 2)).save(tmp_path)
    with pytest.raises(ValueError, match=r"max_episode_steps=2.*max_episode_steps=1"):
        load(tmp_path, env=gym.wrappers.TimeLimit(mdp, 1))


def test_a_patched_env_is_not_rebuilt_as_the_plain_one(maml, mdp, tmp_path):
    mdp.step = mdp.step
    maml(mdp).save(tmp_path)
    with pytest.raises(ValueError, match="cannot rebuild"):
        load(tmp_path).learn(1)


def test_a_team_from_a_wrapped_riddle_plays_without_it(rial, state, tmp_path):
    riddle = switch_riddle_v0.parallel_env()
    agent = rial(BaseParallelWrapper(riddle)).learn(1)
    agent.save(tmp_path)
    observations, _ = riddle.reset(seed=0)
    teams = [agent.team(), load(tmp_path).team()]
    for team in teams:
        team.reset()
    assert teams[0].act(observations) == teams[1].act(observations)
    with pytest.raises(ValueError, match="BaseParallelWrapper"):
        load(tmp_path).learn(1)
    again = load(tmp_path, env=BaseParallelWrapper(switch_riddle_v0.parallel_env()))
    assert state(again.learn(1)) == state(agent.learn(1))


def test_a_third_party_envs_arguments_tell_runs_apart(rial, tmp_path):
    make = pytest.importorskip("mpe2.simple_reference_v3").parallel_env
    rial(make(max_cycles=3), num_messages=10).save(tmp_path)
    assert load(tmp_path, env=make(max_cycles=3)).record.env.id == "simple_reference_v3"
    with pytest.raises(ValueError, match="max_cycles is 3, not 4"):
        load(tmp_path, env=make(max_cycles=4))


class Foreign(gym.Env):
    observation_space = gym.spaces.Box(np.float32([-np.inf, 0]), np.float32([np.inf, 2]))
    action_space = gym.spaces.Box(-2, 2, (1,))
    sample_tasks = set_task = print


@pytest.mark.parametrize("env_id", ["planted:Thing-v0", "Planted-v0"])
def test_an_id_in_a_stored_run_imports_nothing(env_id, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    spec = gym.envs.registration.EnvSpec("Planted-v0", "planted:Thing")
    monkeypatch.setitem(gym.registry, "Planted-v0", spec)
    agent = MAML(Foreign())
    vars(agent.record.env).update(id=env_id, rebuildable=True)
    agent.save(tmp_path / "run")
    assert json.loads((tmp_path / "run/config.json").read_text())["env"]["id"] == env_id
    loaded = load(tmp_path / "run")
    assert "planted" not in sys.modules
    loaded.save(tmp_path / "again")
    assert describe_spaces(load(tmp_path / "again").source.env) == describe_spaces(Foreign())


def test_a_misspelt_folder_gets_the_nearest(maml, tmp_path):
    maml().save(tmp_path / "first")
    with pytest.raises(FileNotFoundError, match=r"did you mean .*first"):
        load(tmp_path / "frist")


def test_shipped_agents_are_small_and_say_how_they_were_made(tmp_path, monkeypatch):
    shipped = shipped_agents()
    released = {"dial-switch-4", "maml-navigation", "maml-tabular-mdp", "rial-switch-3"}
    assert shipped.keys() >= {*released, "rial-switch-4"}
    sizes = [path.stat().st_size for folder in shipped.values() for path in folder.iterdir()]
    assert sum(sizes) < 3_000_000
    for name in shipped:
        agent = load(name)
        assert agent.record.command.startswith(f"metarl train {name.partition('-')[0]} ")
        assert f"--seed {agent.config.seed}" in agent.record.command
        assert agent.iteration > 0
    with pytest.raises(FileNotFoundError, match="did you mean 'rial-switch-4'"):
        load("rial-swich-4")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shipped["maml-navigation"], "rial-switch-3")
    assert isinstance(load(os.curdir + "/rial-switch-3"), MAML)
    assert not isinstance(load("rial-switch-3"), MAML)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda maml: maml(device="cudaa"), ValueError, "device 'cudaa' cannot be used"),
        (lambda maml: maml(device="cuda:99"), ValueError, "device 'cuda:99' cannot be used"),
        (lambda maml: maml(epsiodes=3), ValueError, "did you mean 'episodes'"),
        (lambda maml: maml("metarl/TabularMDP-v0"), TypeError, "not the id"),
        (lambda maml: maml().learn(-1), ValueError, "iterations"),
        (lambda maml: maml().learn(1.5), TypeError, "iterations"),
        (lambda maml: maml().learn(callback=[]), TypeError, "callback"),
        (lambda maml: maml().learn(threads=0), ValueError, "threads"),
        (lambda maml: maml().learn(tensorboard=True), ValueError, "needs out="),
    ],
)
def test_bad_arguments_are_named(maml, call, error, message):
    with pytest.raises(error, match=message):
        call(maml)
