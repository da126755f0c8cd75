import gzip
import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits

from metarl_agents.measures import Memoryless, returns
from metarl_envs import colour_digit_v0, multi_step_digits_v0
from metarl_envs.games.digits.images import load_digits as load


@pytest.fixture(scope="module")
def label():
    """The digit in a flat 8×8 image, from scikit-learn itself."""
    images, labels = load_digits(return_X_y=True)
    known = dict(zip(map(tuple, images / 16), labels, strict=True))
    return lambda image: known[tuple(image.tolist())]


def test_colour_digit_pays_by_the_papers_formula(label):
    env, rng = colour_digit_v0.parallel_env(), np.random.default_rng(0)
    for seed in range(60):
        planes = [seen[:128].reshape(2, 64) for seen in env.reset(seed=seed)[0].values()]
        colours = [int(each[1].any()) for each in planes]
        digits = [label(each.sum(axis=0)) for each in planes]
        bits, answers = rng.integers(2, size=(2, 2)).tolist()
        seen, rewards, *_ = env.step({"agent_0": 2 * bits[0] + 1, "agent_1": 2 * bits[1]})
        assert seen["agent_0"][128:].tolist() == [1 - bits[1], bits[1], 0, 1]
        assert set(rewards.values()) == {0}
        rewards = env.step(dict(zip(env.agents, answers, strict=True)))[1]
        expected = sum(
            2 * (-1) ** (answers[own] + colours[own] + digits[1 - own])
            + (-1) ** (answers[own] + digits[own] + colours[1 - own])
            for own in (0, 1)
        )
        assert (set(rewards.values()), env.agents) == ({expected}, [])


def test_sending_the_parity_is_optimal_and_silence_is_worth_its_value(label):
    def parity(agent, seen):
        digits = np.array([label(row[:64] + row[64:128]) for row in seen])
        return 2 * (digits % 2) + (seen[:, 64:128].any(axis=1) + seen[:, 129].astype(int)) % 2

    env = colour_digit_v0.parallel_env(split="test")
    assert returns(Memoryless(parity), env, 2000).mean() == pytest.approx(4, abs=0.15)
    odd = np.mean([label(image) % 2 for image in env.rules.digits.pixels / 16])
    assert (env.optimal_value, env.silent_value) == (4, pytest.approx(4 * abs(1 - 2 * odd)))


def test_four_bits_name_every_digit(label):
    class Binary:
        def start(self, agent):
            return np.zeros(1, int)

        def respond(self, agent, heard, seen):
            digits, step = np.array([label(row[:64]) for row in seen]), seen[:, 66:].argmax(axis=1)
            heard = heard + (seen[:, 65].astype(int) << step) // 2
            return 10 * (digits >> step & 1) + heard % 10, heard

    env = multi_step_digits_v0.parallel_env()
    assert set(returns(Binary(), env, 100)) == {env.optimal_value} == {1}
    commonest = np.bincount([label(image) for image in env.rules.digits.pixels / 16]).argmax()
    silent = returns(Memoryless(lambda _, seen: [commonest] * len(seen)), env, 10_000)
    assert silent.mean() == pytest.approx(env.silent_value, abs=0.008)


def test_held_out_images_are_never_dealt_in_training():
    env = multi_step_digits_v0.parallel_env()
    train, test = (
        set(map(bytes, each.as_vector(15_000).reset(seed=0)[0][..., :64].reshape(-1, 64)))
        for each in (env, env.held_out())
    )
    assert (len(train), len(test), train & test) == (1433, 364, set())


def test_mnists_files_are_read_plain_or_zipped(mnist, monkeypatch):
    monkeypatch.chdir(mnist)
    env = multi_step_digits_v0.parallel_env(mnist=".")
    assert env.arguments == {"split": "train", "mnist": str(mnist)}
    assert env.rules.image_shape == (1, 4, 3)
    files = (mnist / "train-images-idx3-ubyte"), (mnist / "t10k-images-idx3-ubyte.gz")
    written = files[0].read_bytes(), gzip.decompress(files[1].read_bytes())
    for each, data in zip((env, env.held_out()), written, strict=True):
        seen = each.reset(seed=0)[0]["agent_0"]
        place = data.index(np.rint(255 * seen[:12]).astype(np.uint8).tobytes()) - 16
        assert each.rules.meanings(0, seen[None])["digit"] == place / 12 % 10
    assert written[0][16:64] not in pickle.dumps(env)
    assert pickle.loads(pickle.dumps(env)).rules.digits is env.rules.digits


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", ["{0}", "{0}.gz", "{0}.gz.txt", "{0}/{0}", "raw/{0}.gz/{1}"])
def test_mnist_is_read_as_an_unzipper_or_a_browser_leaves_it(mnist, layout, zipped):
    for name in ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"):
        path = mnist / "downloads" / layout.format(name, name.replace("-idx", ".idx"))
        path.parent.mkdir(parents=True, exist_ok=True)
        data = (mnist / name).read_bytes()
        path.write_bytes(gzip.compress(data) if zipped else data)
    plain, left = (load(str(folder), "train") for folder in (mnist, mnist / "downloads"))
    assert np.array_equal(plain.pixels, left.pixels) and np.array_equal(plain.labels, left.labels)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train-images-idx3-ubyte", lambda data: data[:-1], "does not hold"),
        ("train-images-idx3-ubyte", lambda data: b"<html>" + data, "not an IDX file"),
        ("train-images-idx3-ubyte", lambda data: data[:4] + b"\xff" * 12, "the limit is"),
        ("train-labels-idx1-ubyte", lambda data: data[:7] + b"\x1d" + data[9:], "but 29 labels"),
        ("train-labels-idx1-ubyte", lambda data: data[:-1] + b"\x0a", "from 0 to 9, got 10"),
        ("t10k-images-idx3-ubyte.gz", lambda data: data[:40], "cannot be unzipped"),
    ],
)
def test_a_damaged_file_is_named(mnist, name, change, message):
    (mnist / name).write_bytes(change((mnist / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        colour_digit_v0.parallel_env(mnist=mnist).held_out()


def test_a_missing_file_or_split_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="has no train-images-idx3-ubyte"):
        colour_digit_v0.parallel_env(mnist=tmp_path)
    with pytest.raises(ValueError, match="did you mean 'test'"):
        colour_digit_v0.parallel_env(split="tests")
