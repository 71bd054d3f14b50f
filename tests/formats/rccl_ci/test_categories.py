import pytest

from ringcheck.formats.rccl_ci.source import Labels
from ringcheck.model.errors import UsageError

FILE = """
test_categories:
  quick:
    test_patterns: [A.*, B.One]
    exclude: [A.Slow]
    exclude_linux: [A.Win]
    exclude_windows: ["*"]
    labels: [quick, smoke]
    env_variables: ["NCCL_DEBUG=INFO", "UT_TYPES=a,b=c"]
  quick_threads: {test_patterns: [B.*], labels: [quick]}
  empty: {test_patterns: [], labels: [quick]}
  full_ring: {test_patterns: ["*"], labels: [full]}
execution_settings:
  timeout_multiplier: 2
  category_timeouts: {quick: 10}
  environment: {NCCL_DEBUG: WARN, UT_GPUS: 8}
exclude_gpu:
  exclude_gpu_gfx11X:
    test_patterns: &family [A.Wave64]
    labels: [quick, ex_gpu_gfx11X]
  exclude_gpu_gfx1151:
    test_patterns: [*family, A.Big]
    labels: [quick, ex_gpu_gfx1151]
"""


def test_a_category_has_its_patterns_variables_and_time(categories):
    entries, warnings = categories(FILE)

    quick, threads = entries.values()
    assert (quick.include, quick.exclude) == (("A.*:B.One",), ("A.Slow:A.Win",))
    assert quick.env == {"NCCL_DEBUG": "INFO", "UT_GPUS": "8", "UT_TYPES": "a,b=c"}
    assert (quick.timeout, threads.timeout, warnings) == (20, 600, [])


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"env": {"TEST_TYPE": ""}}, ["quick", "quick_threads"]),
        ({"env": {"TEST_TYPE": "Full"}}, ["full_ring"]),
        ({"env": {"TEST_TYPE": "full"}, "name": "smoke"}, ["quick"]),
        ({"name": "quick_threads"}, ["quick_threads"]),
        ({"labels": Labels(("quick|full",), ("smoke",))}, ["quick_threads", "full_ring"]),
    ],
)
def test_categories_are_chosen_by_label_or_name(categories, choice, expected):
    assert list(categories(FILE, **choice)[0]) == [f"unit/{name}" for name in expected]


def test_an_unknown_label_does_not_fall_back_to_the_quick_tests(categories):
    with pytest.raises(UsageError, match="TEST_TYPE: unknown label 'ful'; did you mean 'full'"):
        categories(FILE, {"TEST_TYPE": "ful"})


@pytest.mark.parametrize(
    ("family", "more"),
    [("gfx94X-dcgpu", ""), ("gfx110X-all", ":A.Wave64"), ("gfx1151", ":A.Wave64:A.Big")],
)
def test_a_gpu_s_exclusions_reach_the_categories_that_they_name(categories, family, more):
    quick, threads = categories(FILE, {"AMDGPU_FAMILIES": family})[0].values()
    assert (quick.exclude, threads.exclude) == ((f"A.Slow:A.Win{more}",), ())


def test_a_dash_in_a_pattern_swallows_the_later_ones_as_in_gtest_and_warns(categories):
    text = "test_categories: {quick: {test_patterns: ['A.*:-A.Slow', B.*]}}"
    entries, (warning,) = categories(text)
    assert entries["unit/quick"].exclude == ("A.Slow:B.*",)
    assert "all that follows the dash in 'A.*:-A.Slow'" in warning
