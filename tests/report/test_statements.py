"""Reports say no more of ranks, variants and libraries than the record shows."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from ringcheck.analysis.comparison import compare_sides
from ringcheck.model.bench.comparison import Criteria, Side
from ringcheck.model.launch.machine import Library, Rank
from ringcheck.model.run import events
from ringcheck.model.run.bisection import Bisection
from ringcheck.publish.digest import digest
from ringcheck.report.files import render
from ringcheck.report.page.failures import shown_failures
from ringcheck.results.logs import Logs
from support.cli import in_process
from support.logs import RECORDED
from support.records import case, job, sweep, write_run

FORMATS = ("html", "markdown", "text")
OLD, NEW = (Library(path=f"/{n}/libmpi.so", sha256=n * 64, version=f"4.{n}") for n in "12")


def ranks_on(launch, *libraries):
    ranks = (Rank(rank=n, host="node1", pid=70 + n, libraries=libraries) for n in (0, 1))
    return events.RanksStarted(job=launch, ranks=tuple(ranks))


def first_failure(result):
    logs = Logs()
    logs.add_run(result, Path("run"))
    return shown_failures(result, logs)[0]


def shown(result, format):
    return render(format, result, Logs()).decode().replace("</b><br>", ", ")


@pytest.mark.parametrize("output", ["[0] 1.5\n[1] 2.5\n[0] 3\n[1] 4", "3: x", "1: a\n1: b\n2: c"])
@pytest.mark.parametrize("launcher", [None, "mpich", "srun"])
def test_numbers_that_a_test_prints_are_no_ranks(output, launcher):
    failed = case("a", "failed", output=output, job=1)
    result = write_run("run", *job(1, launcher=launcher), ranks_on(1), failed)
    assert first_failure(result).outputs == {"": output}


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("mpich", {"rank 0": "3: x", "": "1: [2] y"}),
        ("srun", {"rank 1": "[2] y", "": "[0] 3: x"}),
        ("local", {"": "[0] 3: x\n1: [2] y"}),
        ("of a later release", {"": "[0] 3: x\n1: [2] y"}),
    ],
)
def test_a_log_is_sorted_only_by_the_prefix_of_its_own_launcher(launcher, expected):
    result = write_run("run", *job(1, launcher=launcher), ranks_on(1), case("a", "failed", job=1))
    Path("run/logs/0001-unit.log").write_text("a command\n\n[0] 3: x\n1: [2] y\n")
    assert first_failure(result).outputs == expected


def test_long_stacks_keep_their_beginning():
    result = write_run("run", *job(1), case("a", "timed_out", job=1))
    Path("run/logs/0001-unit.log").write_text("a command\n")
    Path("run/logs/0001-files.d").mkdir()
    Path("run/logs/0001-files.d/stacks.txt").write_text("rank 7:\n" + "  frame\n" * 9000)
    stacks = first_failure(result).stacks
    assert stacks.startswith("rank 7:\n")
    assert stacks.endswith("more bytes after this]")


@pytest.mark.parametrize("format", ["html", "markdown"])
@pytest.mark.parametrize("status", ["passed", "failed"])
def test_the_comparison_of_a_variant_says_what_became_of_it(status, format):
    sides = (
        Side(name=name, launches=write_run(name, *sweep(scale=scale)).benchmarks)
        for name, scale in (("fast", 1), ("slow", 2))
    )
    comparison = replace(compare_sides(*sides, Criteria(tolerance=0.1)), advisory=True)
    ended = case("slow", status, reason="time is slower")
    made = events.ComparisonMade(comparison=comparison)
    text = shown(write_run("run", made, ended, command="experiment"), format)
    assert f"its expectations judge it. This one {status}: time is slower" in text
    assert "no part of the verdict" not in text


def two_sides(baseline, candidate):
    return write_run(
        "run",
        *(*job(1), ranks_on(1, *candidate), *sweep(0, job=1, variant="candidate probe")),
        *(*job(2), ranks_on(2, *baseline), *sweep(1, job=2, variant="baseline")),
        *(*job(3), ranks_on(3, *candidate), *sweep(2, job=3, variant="candidate")),
    )


@pytest.mark.parametrize("format", FORMATS)
def test_each_library_is_labelled_with_its_side(format):
    lines = shown(two_sides([OLD], [NEW]), format).splitlines()
    for library, side in ((OLD, "baseline"), (NEW, "candidate")):
        [line] = [each for each in lines if library.path in each]
        assert f"{side}, ranks 0-1" in line


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_a_bisection_does_not_label_a_library_with_the_step_that_used_it(format):
    page = shown(replace(two_sides([OLD], [NEW]), bisect=Bisection(summary="")), format)
    [line] = [each for each in page.splitlines() if OLD.path in each]
    assert "ranks 0-1" in line
    assert "baseline" not in line


def test_a_message_labels_the_libraries_that_not_all_sides_used():
    shared = Library(path="/libucx.so", sha256=None, version="1.0")
    facts = digest(two_sides([OLD, shared], [NEW, shared])).facts
    assert "Library: 4.2 (candidate), 1.0, 4.1 (baseline)" in facts


@pytest.mark.parametrize("format", FORMATS)
def test_a_report_of_logs_gives_the_version_that_each_states(format):
    Path("old.log").write_text((RECORDED / "perf" / "all_gather.log").read_text())
    Path("debug.log").write_text((RECORDED / "nccl2.30_one_host" / "custom.log").read_text())
    in_process("report", "old.log", "debug.log", "--format", format, "--output", "page")
    lines = Path("page").read_text().splitlines()
    version = in_process("explain", "old.log").stdout.partition("library ")[2].partition(":")[0]
    assert any(version and version in line and "old.log" in line for line in lines)
    assert any("NCCL 2.30" in line and "debug.log" in line for line in lines)


def test_a_version_that_ranks_have_proven_is_not_repeated():
    result = write_run("run", *job(1), ranks_on(1, OLD), *sweep(job=1, library_version="4.1"))
    assert shown(result, "text").count("4.1") == 1


@pytest.mark.parametrize(("topologies", "others"), [(8, 9), (11, 0)])
def test_the_page_names_the_topologies_that_were_not_read(topologies, others):
    result = write_run("run", *job(1), case("a", "passed", job=1))
    (folder := Path("run/logs/0001-files.d")).mkdir(parents=True)
    Path("run/logs/0001-unit.log").touch()
    for number in range(others):
        (folder / f"report{number}.xml").write_text("<testsuites/>")
    for number in range(topologies):
        (folder / f"topo{number:02}.xml").write_text('<system><cpu numaid="0"/></system>\n')
    logs = Logs()
    logs.add_run(result, Path("run"))
    assert len(logs.topologies) == 8
    page = render("html", result, logs).decode()
    assert ("leaves out 3 topology or graph files" in page) == (topologies > 8)
    assert ("topo10.xml" in page) == (topologies > 8)
