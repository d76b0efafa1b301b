import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.stats import binom

import lab
from lab.paths.histories import disjoint_windows

ROWS, LENGTH = 1200, 20


def windows(history, stride=1):
    return sliding_window_view(history, LENGTH, axis=0)[::stride].swapaxes(1, 2)


def persistent(random, memory=0.8):
    return lfilter([1], [1, -memory], random.standard_normal((ROWS, 1)), axis=0)


HISTORIES = {
    "stationary": persistent,
    "additive": lambda r: 120 + r.standard_normal((ROWS, 1)).cumsum(0),
    "price": lambda r: np.round(100 * np.exp(r.normal(0, 0.02, (ROWS, 2)).cumsum(0)), 2),
}
NORMALISED = {
    "as it is": lambda w: w,
    "from zero": lambda w: w - w[:, :1],
    "over its first value": lambda w: w / w[:, :1],
    "standardised": lambda w: (w - w.mean(1, keepdims=True)) / w.std(1, keepdims=True),
}


@pytest.mark.parametrize("normalised", NORMALISED)
@pytest.mark.parametrize("stride", [1, 7, 10])
def test_shuffled_windows_are_put_back_in_order_and_thinned(normalised, stride):
    random = np.random.default_rng(0)
    paths = NORMALISED[normalised](windows(HISTORIES["additive"](random), stride))
    order = random.permutation(len(paths))
    kept = order[disjoint_windows(paths[order].astype(np.float32).astype(float))]
    np.testing.assert_array_equal(kept, np.arange(0, len(paths), -(-LENGTH // stride)))


def test_windows_drawn_with_replacement_from_several_histories_are_told_apart():
    random = np.random.default_rng(0)
    every = np.concatenate([windows(persistent(random)) for _ in range(3)])
    drawn = random.integers(len(every), size=1500)
    history, start = np.divmod(drawn[disjoint_windows(every[drawn])], len(every) // 3)
    assert len(start) > 120
    assert np.diff(np.sort(history * ROWS + start)).min() >= LENGTH - 1


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_consecutive_windows_of_small_counts_are_recognised(rate):
    counts = np.random.default_rng(0).poisson(rate, (ROWS, 1)).astype(float)
    np.testing.assert_array_equal(disjoint_windows(windows(counts)), np.arange(0, ROWS, LENGTH))


INDEPENDENT = {
    "noise": lambda r, size: r.standard_normal(size),
    "coin flips": lambda r, size: r.integers(2, size=size),
    "rare events": lambda r, size: r.poisson(0.05, size),
    "integer walks": lambda r, size: (
        r.integers(99, size=(size[0], 1, 1)) + r.integers(2, size=size).cumsum(1)
    ),
    "sines": lambda r, size: np.sin(0.3 * np.ones(size).cumsum(1) + 7 * r.random((size[0], 1, 1))),
    "ramps": lambda r, size: np.ones(size).cumsum(1) * r.random((size[0], 1, 1)),
    "one step": lambda r, size: np.ones(size).cumsum(1) > r.integers(size[1], size=(size[0], 1, 1)),
}


@pytest.mark.parametrize("case", INDEPENDENT)
def test_independent_paths_are_not_taken_for_windows(case):
    random = np.random.default_rng(0)
    for size in [(n, length, 1) for n in (10, 100, 1000) for length in (1, 2, 5, 12, 30)]:
        assert disjoint_windows(INDEPENDENT[case](random, size).astype(float)) is None, size


@pytest.mark.parametrize("case", HISTORIES)
def test_overlapping_windows_of_one_law_keep_the_level(case):
    random, alarms = np.random.default_rng(0), 0
    for seed in range(30):
        x, y = (random.permutation(windows(HISTORIES[case](random), 2)) for _ in "xy")
        alarms += lab.two_sample_test(x, y, seed, permutations=99).pvalue <= 0.05
    assert alarms <= binom.ppf(0.999, 30, 0.05)


def test_a_difference_between_overlapping_windows_is_found_and_the_result_says_how():
    random = np.random.default_rng(0)
    shifted = lab.two_sample_test(windows(persistent(random)), windows(persistent(random) + 1.5))
    assert shifted.pvalue < 0.01 and shifted.blocks == 8
    assert "1,181 paths of `x` are overlapping windows, of which 60" in shifted.notes[0]
    x, y = (windows(persistent(random, 1.0) * size) for size in (1, 1.5))
    rougher = lab.two_sample_test(x, y)
    assert rougher.pvalue < 0.01
    assert rougher.notes[-1] == "Channel 0 wanders, so its steps were tested."


def test_windows_of_one_channel_are_not_taken_for_a_cloud():
    random = np.random.default_rng(0)
    x, y = windows(persistent(random)), windows(persistent(random))
    assert lab.two_sample_test(x[..., 0], y[..., 0]) == lab.two_sample_test(x, y)


def test_a_history_too_short_to_test_is_refused():
    paths = windows(persistent(np.random.default_rng(0)))
    with pytest.raises(lab.InputError, match=r"`y` are overlapping windows.*only 3 share no row"):
        lab.two_sample_test(paths, paths[:50])
