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
