import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest

from metarl_agents import MAML, Agent, load
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.runs.run import Run
from metarl_envs import DISTRIBUTIONS

FIXTURES = Path(__file__).parents[1] / "runs/fixtures"
TINY = "maml --iterations 3 --tasks 3 --episodes 4 --hidden-sizes 4 --env-args horizon=2"


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("metarl_agents.runs.run.curves_png", lambda *_: b"picture")
    monkeypatch.setattr(Agent, "summary", lambda self: {"x": 1.0})


def metrics(folder):
    return Path(folder, "metrics.jsonl").read_bytes()


def test_train_leaves_a_run_a_picture_and_a_summary_beside_the_optimum(metarl):
    line = (
        "train rial --num-agents 2 --message-bits 2 --iterations 3 --seed 7 --out 'mes essais/été'"
    )
    done = metarl(line)
    assert done.status == 0
    assert "after 3 iterations" in done.out
    chosen = done.out.splitlines()[-2]
    assert "chose for this env: num_messages=4, " in chosen
    assert not any(name in chosen for name in ("iterations", "seed", "width"))
    oracle = next(row for row in done.out.splitlines() if "oracle" in row)
    assert float(oracle.split()[-1]) == 0.5  # two days: the second visitor differs half the time
    assert Path("mes essais/été/curve.png").read_bytes().startswith(b"\x89PNG")
    agent = load("mes essais/été")
    assert agent.record.command == f"metarl {line}"
    assert (agent.config.seed, agent.config.num_messages) == (7, 4)


@pytest.mark.usefixtures("quick")
class TestTrain:
    def test_flags_mean_what_keywords_do(self, metarl):
        metarl(f"train {TINY} --first-order --no-average-visits --preset reference")
        env = gym.make("metarl/TabularMDP-v0", horizon=2)
        sizes = {"iterations": 3, "tasks": 3, "episodes": 4, "hidden_sizes": (4,)}
        agent = MAML(env, preset="reference", first_order=True, average_visits=False, **sizes)
        assert load("runs/maml").config == agent.config
        assert list(load("runs/maml").metrics) == list(agent.learn().metrics)

    def test_a_flag_equal_to_the_class_default_still_overrides_the_envs(self, metarl):
        env = gym.make("metarl/TabularMDP-v0")
        assert MAMLConfig.for_env(env).discount != MAMLConfig().discount
        metarl(f"train {TINY} --discount {MAMLConfig().discount}")
        assert load("runs/maml").config.discount == MAMLConfig().discount

    def test_none_can_be_given(self, metarl):
        metarl(f"train {TINY} --immediate-share 0.5 --out a")
        metarl("train --config a --immediate-share None --out b")
        assert [load(name).config.immediate_share for name in "ab"] == [0.5, None]

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_the_same_command_resumes_after_a_signal(self, metarl, monkeypatch, number):
        metarl(f"train {TINY} --out whole")
        step, before = Run.step, signal.signal(signal.SIGINT, signal.default_int_handler)

        def signalled(self):
            if self.iteration == 1:
                signal.raise_signal(number)
            return step(self)

        monkeypatch.setattr(Run, "step", signalled)
        done = metarl(f"train {TINY} --out cut")
        signal.signal(signal.SIGINT, before)
        assert (done.status, load("cut").iteration) == (128 + number, 2)
        assert "the same command resumes" in done.err
        assert metarl(f"train {TINY} --out cut").status == 0
        assert metrics("cut") == metrics("whole")

    def test_more_iterations_extend_and_other_settings_are_refused(self, metarl):
        metarl(f"train {TINY}")
        longer = metarl(f"train {TINY} --iterations 5").out
        assert "after 5 iterations" in longer
        assert "At iteration 3 it was resumed, though iterations was 3" in longer
        assert "already holds 5 iterations" in metarl(f"train {TINY}").err
        assert "seed is 0, not 1" in metarl(f"train {TINY} --iterations 5 --seed 1").err
        other = f"train {TINY} --iterations 6 --discount 0.5"
        assert "--resume" in metarl(other).err
        assert (
            "At iteration 5 it was resumed, though discount is" in metarl(f"{other} --resume").out
        )
        assert load("runs/maml").config.discount == 0.5
        assert "may differ" in metarl("train --config runs/maml --out again").err

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_a_config_edited_on_windows_reruns(self, metarl, encoding):
        metarl(f"train {TINY} --out first")
        metarl(f"train {TINY} --seed 4 --out flags")
        text = Path("first/config.json").read_text().replace('"seed": 0', '"seed": 4')
        Path("my copy.json").write_text(text, encoding, newline="\r\n")
        assert metarl("train --config 'my copy.json' --out second").status == 0
        assert metrics("second") == metrics("flags") != metrics("first")

    def test_flags_override_the_config(self, metarl):
        metarl(f"train {TINY} --out a")
        metarl("train maml --config=a/config.json --seed 2 --env-args num-states=3 --out b")
        record = load("b").record
        assert record.settings == {**load("a").record.settings, "seed": 2}
        assert record.env.arguments == {**load("a").record.env.arguments, "num_states": 3}

    def test_a_run_made_in_python_reruns_to_the_same_length(self, metarl):
        MAML(gym.make("metarl/BernoulliBandit-v0"), tasks=2).learn(1).learn(1).save("python")
        assert "stop_at, 2, decides" in metarl("train --config python/config.json --out again").err
        assert metrics("again") == metrics("python")

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ('"seed"', '"sede"', "did you mean 'seed'"),
            ('"seed": 0', '"seed": "0"', "seed must be"),
            ('"seed": 0', '"seed": 0, "seed": 1', "more than once"),
            ('"seed": 0,', '"seed": 0', "not valid JSON"),
            ('"horizon"', '"horizn"', "did you mean 'horizon'"),
            ("TabularMDP", "TabluarMDP", "did you mean 'metarl/TabularMDP-v0'"),
            ("metarl/TabularMDP-v0", "planted:Env-v0", "cannot be rebuilt from a file"),
        ],
    )
    def test_a_bad_config_is_named_with_its_fault(self, metarl, old, new, message):
        metarl(f"train {TINY} --out a")
        Path("planted.py").write_text("")
        Path("bad.json").write_text(Path("a/config.json").read_text().replace(old, new))
        done = metarl("train --config bad.json --out b")
        assert done.status == 1
        assert "bad.json" in done.err and message in done.err
        assert "planted" not in sys.modules and not Path("b").exists()

    def test_an_env_from_the_users_module_is_trained_on_but_never_rebuilt(self, metarl):
        Path("scaled_env.py").write_text(
            "import gymnasium as gym\n"
            "def make(scale):\n"
            "    env = gym.make('metarl/BernoulliBandit-v0')\n"
            "    return gym.wrappers.TransformReward(env, lambda r: 0 * r + scale)\n"
        )
        line = "train maml --iterations 1 --tasks 2 --env scaled_env:make --env-args scale="
        assert "after 1 iteration," in metarl(f"{line}7").out
        assert json.loads(metrics("runs/maml"))["return_after_adaptation"] == 7
        assert "scale is 7, not 8" in metarl(f"{line}8").err
        assert "--env MODULE" in metarl("train --config runs/maml --out b").err
        rerun = "train --config runs/maml --env scaled_env:make --env-args scale="
        assert metarl(f"{rerun}7 --out c").err == ""
        assert "scale is 7, not 8" in metarl(f"{rerun}8 --out d").err

    def test_a_distribution_from_the_users_file_and_an_error_in_it(self, metarl):
        Path("own_arms.py").write_text(
            "import metarl_envs\n"
            "arms = metarl_envs.DISTRIBUTIONS['metarl/BernoulliBandit-v0']\n"
            "metarl_envs.register_distribution('own/Arms-v0', arms)\n"
            "def broken():\n"
            "    return 1 / 0\n"
        )
        try:
            done = metarl("train maml --iterations 1 --env own_arms.py:own/Arms-v0")
            assert load("runs/maml").learn(1).record.env.id == "own/Arms-v0", done.err
        finally:
            del DISTRIBUTIONS["own/Arms-v0"], gym.registry["own/Arms-v0"]
        assert load("runs/maml").iteration == 1
        assert metarl("train maml --env own_arms:broken").err.startswith(
            "metarl: error: ZeroDivisionError: division by zero"
        )

    def test_an_envs_arguments_are_flags(self, metarl):
        Path("own_maker.py").write_text(
            "import gymnasium as gym\n"
            "def make(arms=2):\n"
            "    return gym.make('metarl/BernoulliBandit-v0', num_arms=arms)\n"
            "ENV = make(7)\n"
        )
        cases = {"--env own_maker:make --arms 3": 3, "--env own_maker:ENV": 7}
        cases["--env metarl/BernoulliBandit-v0 --num-arms 4"] = 4
        for flags, arms in cases.items():
            metarl(f"train maml --iterations 1 --tasks 2 {flags} --out {arms}")
            assert load(str(arms)).record.env.arguments["num_arms"] == arms

    def test_a_budget_of_env_steps_resumes_and_is_kept_by_the_config(self, metarl):
        line = f"train {TINY.replace('--iterations 3', '--env-steps 200')}"
        assert "after 5 iterations, 240 env steps" in metarl(line).out
        agent = Agent(
            load("runs/maml").source.env, algorithm="maml", config=load("runs/maml").config
        )
        agent.learn(2, out="parts")
        assert metarl(f"{line} --out parts").err == ""
        metarl("train --config parts --out again")
        assert metrics("parts") == metrics("again") == metrics("runs/maml")

    @pytest.mark.skipif(os.name != "posix", reason="reads /dev/fd")
    def test_a_config_may_be_a_pipe(self, metarl):
        metarl(f"train {TINY} --out first")
        reading, writing = os.pipe()
        os.write(writing, Path("first/config.json").read_bytes())
        os.close(writing)
        assert metarl(f"train --config /dev/fd/{reading} --out second").err == ""
        os.close(reading)
        assert metrics("second") == metrics("first")

    @pytest.mark.parametrize("name", ["maml-v1", "rial-v1", "dial-v1"])
    def test_a_released_run_trains_on_from_its_own_config(self, metarl, name):
        shutil.copytree(FIXTURES / name, name)
        before = load(name)
        stored, command = metrics(name), f"train --config {name} --out {name}"
        assert "load(path).learn" in metarl(f"{command} --discount 0.123").err
        assert metarl(command).status == 0
        for more in (1, 2):
            length = before.config.iterations + more
            assert metarl(f"{command} --iterations {length}").status == 0
        assert replace(load(name).config, iterations=1) == replace(before.config, iterations=1)
        assert metrics(name).startswith(stored)
        assert len(load(name).metrics) == (length if name == "maml-v1" else before.iteration)

    @pytest.mark.parametrize("name", ["maml-v1", "rial-v1", "dial-v1"])
    def test_a_released_config_reruns_with_its_own_settings(self, metarl, name):
        assert metarl(f"train --config {FIXTURES / name} --iterations 1 --out again").err == ""
        assert load("again").config == replace(load(FIXTURES / name).config, iterations=1)

    def test_your_algorithm_has_flags_resumes_sweeps_and_reruns(self, metarl, monkeypatch):
        shutil.copy(FIXTURES / "mine.py", "own_algorithm.py")
        line = "own_algorithm.py:Mine --env metarl/BernoulliBandit-v0 --rate 0.5 --lanes 3"
        assert "How far each step goes" in metarl(f"train {line} --help").out
        metarl(f"train {line} --iterations 2")
        assert "Mine on metarl/BernoulliBandit-v0, after 4" in metarl(f"train {line}").out
        monkeypatch.setattr(
            "metarl_agents.runs.sweep.LocalWorkers", lambda _: ThreadPoolExecutor(1)
        )
        assert "2/2" in metarl(f"sweep {line} --seeds 0 1").out
        assert "FILE.py:Mine --config" in metarl("train --config runs/Mine").err
        metarl("train own_algorithm.py:Mine --config runs/Mine --out again")
        assert metrics("runs/Mine") == metrics("again") == metrics("runs/Mine-sweep/seed-0")
        assert metrics("runs/Mine") != metrics("runs/Mine-sweep/seed-1")
        assert json.loads(metrics("again").splitlines()[-1])["env_steps"] == 4 * 3

    def test_a_missing_extra_gives_the_install_command(self, metarl, monkeypatch):
        monkeypatch.setitem(sys.modules, "tensorboard", None)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "[tensorboard]" in metarl(f"train {TINY} --tensorboard").err
        assert "[dask]" in metarl(f"sweep {TINY} --scheduler tcp://127.0.0.1:1").err
        assert not Path("runs").exists()

    def test_sweep_prints_one_table_and_fails_if_a_run_does(self, metarl, monkeypatch):
        monkeypatch.setattr(
            "metarl_agents.runs.sweep.LocalWorkers", lambda _: ThreadPoolExecutor(1)
        )
        line = f"sweep {TINY} --seeds 0 1 --grid hidden-sizes=[2],[2,2] --out s"
        done = metarl(line)
        rows = [row.split() for row in done.out.splitlines()[:3]]
        assert rows == [
            ["hidden_sizes", "seeds", "x"],
            ["[2]", "2/2", "1"],
            ["[2,2]", "2/2", "1"],
        ]
        assert done.status == 0
        assert load("s/hidden_sizes=2x2/seed-1").config.hidden_sizes == (2, 2)
        assert metarl(line).err.count("already done") == 4
        assert "tasks is 3, not 5" in metarl(f"{line} --tasks 5").err
        failed = metarl(f"{line} --iterations 2")
        assert (failed.status, failed.out.count("failed: ")) == (1, 4)

    def test_presets_cannot_be_compared_under_a_config(self, metarl):
        metarl(f"train {TINY} --out a")
        assert "no effect" in metarl("sweep --config a --grid preset=default,reference").err


_SMALL = "--tasks 2 --episodes 2 --iterations 1"


def test_sigterm_stops_a_sweep_even_while_it_reads_a_finished_run(metarl, monkeypatch):
    monkeypatch.setattr("metarl_agents.runs.sweep.LocalWorkers", lambda _: ThreadPoolExecutor(1))
    monkeypatch.setattr(
        "metarl_agents.runs.sweep.read_run", lambda folder: signal.raise_signal(signal.SIGTERM)
    )
    done = metarl(f"sweep maml {_SMALL} --seeds 0 1 --out many")
    assert done.status == 128 + signal.SIGTERM
    assert "failed" not in done.err


def test_a_command_runs_outside_the_main_thread(metarl):
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(metarl, f"train maml {_SMALL}").result().status == 0
