"""A study on four V100s: its logs must give the figures that its author published."""

import csv

import pytest

from ringcheck import compare, read_files
from ringcheck.experiments.experiment.case import summarise_probe
from ringcheck.experiments.record import record_launches
from ringcheck.model.run.events import VariantProbed
from ringcheck.model.run.variants import ProbedVariant
from ringcheck.report.experiment_tables import render_tables
from support.experiments import table
from support.needs import corpus
from support.plans import run_work


def logs(variant):
    return sorted(corpus("public/perf").glob(f"v100_{variant}_r?.log"))


def ours_and_published(name, records):
    async def record(runner):
        for each in records:
            runner.emit(VariantProbed(variant=each))
            launches = [file.benchmarks[0] for file in read_files(*logs(each.name))]
            record_launches(runner, launches, each.name)

    ours = list(csv.DictReader(render_tables(run_work(record))[name].decode().splitlines()))
    published = table(corpus("public/v100_answers") / name)
    return ours, [row for each in records for row in published if row["config"] == each.name]


def test_the_performance_summary():
    records = [ProbedVariant(name=name) for name in ("search_native", "replay_custom_one")]
    ours, published = ours_and_published("performance_summary.csv", records)
    assert len(published) == 6
    for our_row, row in zip(ours, published, strict=True):
        assert list(our_row)[: len(row)] == list(row)
        for column in list(row)[1:]:
            assert float(our_row[column]) == pytest.approx(float(row[column]), rel=1e-9), column


def test_the_search_summary():
    [log] = read_files(corpus("public/debuglog/v100_weak_fallback_rank0_excerpt.log"))
    record = summarise_probe("weak_fallback", log.communicators[0])
    ours, published = ours_and_published("search_summary.csv", [record])
    assert [list(row.items()) for row in ours] == [list(published[0].items())]


def test_one_channel_is_slower_at_all_but_the_smallest_size():
    found = compare(logs("search_native"), logs("replay_custom_one"))
    sizes = found.curves[0].sizes
    assert [size.shift for size in sizes] == ["unjudged", "slower", "slower"]
    # Two launches per side could not have shown even 50% there.
    assert sizes[0].ratio == pytest.approx(1, abs=0.05)
    assert sizes[0].detectable > 0.5
