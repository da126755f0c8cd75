import subprocess
import sys

import numpy as np

from metarl_envs import arrays


def test_python_scalars_stay_python_scalars():
    results = arrays.where(True, 1, 2), arrays.minimum(3, 1), arrays.maximum(0, 1)
    assert [(type(result), result) for result in results] == [(int, 1)] * 3


def test_one_condition_for_all_lanes_still_broadcasts():
    assert arrays.where(False, np.arange(3), 7).tolist() == [7, 7, 7]
    assert arrays.stack([np.arange(2), 5]).tolist() == [[0, 5], [1, 5]]


def test_each_row_has_its_own_entry_read_and_set():
    rows, index = np.arange(6).reshape(2, 3), np.array([2, 0])
    assert arrays.pick(rows, index).tolist() == [2, 3]
    assert arrays.put(rows, index, np.array([8, 9])).tolist() == [[0, 1, 8], [9, 4, 5]]
    assert arrays.put(rows[0], -1, 8).tolist() == [0, 1, 2]
    assert rows.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_row_taken_from_a_table_is_a_copy():
    table = np.eye(3)
    for index in (1, np.int8(1), np.array([1])):
        row = arrays.take(table, index)
        assert row.ravel().tolist() == [0, 1, 0] and not np.shares_memory(row, table)


def test_one_hot_is_blank_for_minus_one():
    assert arrays.one_hot(np.array([1, -1]), 2).tolist() == [[0, 1], [0, 0]]


def test_jax_is_not_imported_and_without_it_the_error_gives_the_install_command():
    program = (
        "import sys, metarl_envs.arrays; assert not {'jax', 'torch'} & set(sys.modules);"
        "sys.modules['jaxmarl'] = None; import metarl_envs.jax"
    )
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert 'pip install ".[jax]"' in errors
