import jax
import numpy as np
import pytest
from scipy.stats import ks_2samp

from metarl_envs import arrays
from metarl_envs.jax.generator import KeyGenerator

pytestmark = pytest.mark.libraries

N = 4000
ROWS = np.tile(np.arange(3), (N, 1))
DRAWS = {
    "random": lambda rng: rng.random((N, 2)),
    "uniform": lambda rng: rng.uniform([0, 5], [1, 9], (N, 2)),
    "normal": lambda rng: rng.normal(np.ones((N, 2)), [1, 3]),
    "integers": lambda rng: rng.integers(-2, [1, 3], size=(N, 2)),
    "narrow integers": lambda rng: rng.integers(200, size=N, dtype=np.uint8),
    "wide integers": lambda rng: rng.integers(3 * 2**29, size=N),
    "choice": lambda rng: rng.choice([3, 5], N, p=[0.2, 0.8]),
    "distinct choices": lambda rng: rng.choice(2 * N, N, replace=False),
    "permutation": lambda rng: rng.permutation(2 * N)[:N],
    "permuted": lambda rng: rng.permuted(ROWS, axis=1),
    "two draws": lambda rng: rng.random(N) - rng.random(N),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_has_numpys_shape_and_distribution(name):
    ours = np.array(DRAWS[name](KeyGenerator(jax.random.key(0))))
    numpys = DRAWS[name](np.random.default_rng(0))
    assert (ours.shape, ours.dtype.kind) == (numpys.shape, numpys.dtype.kind)
    assert np.min(ks_2samp(ours, numpys, method="asymp").pvalue) > 1e-3


def test_the_named_operations_agree_with_numpys():
    def compute(rows, index):
        marked = arrays.put(rows, index, arrays.take(np.array([7, 8, 9]), index))
        bounded = arrays.minimum(arrays.maximum(arrays.pick(rows, index), 3), 4)
        parts = [marked, arrays.one_hot(index - 1, 2), arrays.stack([bounded, 1])]
        return arrays.assign(arrays.astype(arrays.concatenate(parts), float), (0, 0), 0.5)

    given = np.arange(6).reshape(2, 3), np.array([2, 0])
    assert np.array_equal(jax.jit(compute)(*given), compute(*given))
