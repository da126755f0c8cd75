"""The measures of language, on languages whose values are known."""

import functools
import itertools
import math

import numpy as np
import pytest
from scipy.stats import spearmanr

from metarl_agents.measures import bosdis, posdis, topographic_similarity

MEASURES = topographic_similarity, posdis, bosdis
OBJECTS = np.array(list(itertools.product(range(4), repeat=3)))
APART = np.array([0, 4, 8])  # gives each attribute symbols of its own


def all_of(messages, objects=OBJECTS):
    return [measure(objects, messages) for measure in MEASURES]


def test_a_compositional_language_with_symbols_for_each_attribute_has_all_three_at_one():
    assert all_of(OBJECTS + APART) == pytest.approx([1, 1, 1])
    assert all_of((3 - OBJECTS + APART)[:, ::-1]) == pytest.approx([1, 1, 1])


def test_with_shared_symbols_only_positions_tell_the_attributes_apart():
    similarity, by_position, by_count = all_of(OBJECTS)
    assert (by_position, by_count) == pytest.approx((1, 0))
    assert 0.85 < similarity < 1  # 0 1 2 becomes 1 2 0 in two edits, though all three differ


def test_in_free_word_order_only_counts_do():
    shuffled = np.random.default_rng(0).permuted(OBJECTS + APART, axis=1)
    assert bosdis(OBJECTS, shuffled) == pytest.approx(1)
    assert posdis(OBJECTS, shuffled) < 0.1


def test_a_holistic_language_has_all_near_zero():
    assert all_of(np.random.default_rng(0).permutation(OBJECTS)) == pytest.approx([0] * 3, abs=0.06)
    # Two bits, each the other's key: both name the object, and neither tells of an attribute.
    assert posdis(OBJECTS[:, :2] % 2, OBJECTS[:, :2].sum(axis=1, keepdims=True) % 2) == 0


def test_a_constant_language_has_none():
    assert np.isnan(all_of(np.ones_like(OBJECTS))).all()


def test_a_language_that_repeats_one_attribute_is_disentangled_but_not_topographic():
    similarity, *disentangled = all_of(OBJECTS[:, [0, 0, 0]])
    assert disentangled == pytest.approx([1, 1])
    differing = [(a != b) for a, b in itertools.combinations(OBJECTS, 2)]
    expected = spearmanr(np.sum(differing, axis=1), np.array(differing)[:, 0])[0]
    assert similarity == pytest.approx(expected) == pytest.approx(0.55, abs=0.03)


def test_posdis_of_a_worked_example_leaves_out_a_position_that_never_varies():
    objects = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    messages = np.array([[0, 7, 0], [0, 7, 1], [1, 7, 2], [1, 7, 2]])
    # The last position has 1.5 bits, and tells 1 of the first attribute and 0.5 of the second.
    assert posdis(objects, messages) == pytest.approx((1 + 0.5 / 1.5) / 2)
    assert posdis(objects[:, :1], messages[:, :1]) == 1


@functools.cache
def edits(a, b):
    if not (a and b):
        return len(a + b)
    return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))


@pytest.mark.parametrize(("rows", "length"), [(12, 1), (40, 6), (300, 3)])
def test_topographic_similarity_equals_a_plain_loop(rows, length):
    rng = np.random.default_rng(length)
    objects, messages = rng.integers(3, size=(rows, 4)), rng.integers(3, size=(rows, length))
    pairs = itertools.combinations(zip(objects.tolist(), map(tuple, messages.tolist())), 2)  # noqa: B905
    distances = [(sum(map(int.__ne__, a, b)), edits(m, n)) for (a, m), (b, n) in pairs]
    assert topographic_similarity(objects, messages) == pytest.approx(spearmanr(distances)[0])
    assert math.isnan(topographic_similarity(objects[:1], messages[:1]))


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("messages", "complaint"),
    [(OBJECTS[:, 0], "two axes"), (OBJECTS / 2, "integers"), (OBJECTS[:3], "64 objects but 3")],
)
def test_bad_arrays_are_named(measure, messages, complaint):
    with pytest.raises(ValueError, match=complaint):
        measure(OBJECTS, messages)
