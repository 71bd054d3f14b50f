import random

import pytest

from ringcheck.analysis.outliers import stands_out

SIZES = 28


@pytest.mark.parametrize("runs", [4, 5, 10, 20])
@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_noise_alone_seldom_marks_any_size_of_a_run_as_slower(runs, noise):
    draw = random.Random(runs).lognormvariate

    def is_marked():
        value, *earlier = (draw(0, noise) for _ in range(runs + 1))
        return value > 1 and stands_out(value, earlier, looks=SIZES)

    assert sum(any(is_marked() for _ in range(SIZES)) for _ in range(300)) <= 15


def test_it_takes_four_earlier_values_and_five_percent():
    assert not stands_out(9, [1] * 3)
    assert stands_out(1.2, [1] * 4)
    assert not stands_out(1.04, [1] * 20)
    assert stands_out(1.06, [1] * 20)
    assert stands_out(0.9, [1] * 20)


def test_one_slow_run_does_not_hide_the_next():
    assert stands_out(1.3, [1, 1.01, 0.99] * 3 + [1.3], looks=SIZES)
