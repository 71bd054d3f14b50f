from itertools import product

import numpy as np
import pytest

from ringcheck.analysis.steps import find_steps


def noisy(levels, noise, seed):
    return list(np.array(levels) * np.random.default_rng(seed).lognormal(0, noise, len(levels)))


@pytest.mark.parametrize("count", [8, 30, 100])
def test_noise_is_seldom_a_step(count):
    assert sum(bool(find_steps(noisy([1] * count, 0.1, seed))) for seed in range(100)) <= 5


def test_a_slowdown_and_its_cure_are_found_where_they_are():
    levels = [1] * 40 + [1.2] * 4 + [1] * 30
    found = [[at for at, _ in find_steps(noisy(levels, 0.02, seed))] for seed in range(50)]
    assert found.count([40, 44]) >= 47


@pytest.mark.parametrize("values", [[1] * 9 + [9], [9] + [1] * 9, [1] * 9 + [1.03] * 9, [1, 2], []])
def test_outliers_and_small_steps_are_not_reported(values):
    assert find_steps(values) == []


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("old", "new"), [(1, 1.5), (1.5, 1)])
def test_an_outlier_before_a_step_does_not_move_it(old, new, seed):
    values = noisy([old] * 6 + [new, old] + [new] * 4, 0.01, seed)
    assert find_steps(values) == [(8, pytest.approx(new / old, rel=0.03))]


def test_a_step_is_always_between_an_old_value_and_two_new_ones():
    for middle in product((1, 2), repeat=8):
        for values in [1] * 5 + [*middle], [*middle] + [1] * 5, [1] * 5 + [*middle] + [2] * 5:
            steps = find_steps(values)
            for at, ratio in steps:
                assert values[at - 1 : at + 2] == ([1, 2, 2] if ratio > 1 else [2, 1, 1]), values
            flapping = np.count_nonzero(np.diff(values)) > 8  # which looks like noise
            assert steps or flapping or len(values) < 18, values
