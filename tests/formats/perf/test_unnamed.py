"""Tables that do not name their collective."""

import json
import re
from pathlib import Path

import pytest

from ringcheck import compare, read_files
from support.cli import in_process, ringcheck
from support.logs import PROGRAMS, explain, unnamed_table
from support.needs import corpus


def collectives(text, name="input.log"):
    return [each.collective for each in explain(text, name).benchmarks]


def write_side(folder, scales, **options):
    """Four launches of each program, under names that say nothing."""
    Path(folder).mkdir()
    for place, (program, scale) in enumerate(scales.items()):
        for launch in range(4):
            text = unnamed_table(program, scale * (1 + launch / 500), **options)
            Path(folder, f"{place}{launch}.log").write_text(text)


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_rows_tell_the_collective(program, ranks):
    text = unnamed_table(program, ranks=ranks)
    expected = [None if program in ("gather", "scatter") else program]
    assert collectives(text) == expected
    assert collectives(re.sub(r"#  Rank.*\n", "", text)) == expected


def test_a_command_or_a_name_decides_only_what_the_rows_leave_open():
    gather, unchecked = unnamed_table("gather"), unnamed_table("all_gather", checked=False)
    assert collectives(unchecked) == [None]
    assert collectives(unchecked, "AllToAll-3.log") == ["alltoall"]
    assert collectives(gather, "all_gather.log") == [None]
    assert collectives(unnamed_table("reduce"), "all_reduce.log") == ["reduce"]
    assert collectives(unnamed_table("alltoall"), "alltoallv.log") == ["alltoallv"]
    text = f"+ mpirun ./gather_perf -b 1M\n{gather}== scatter_perf\n{gather}{gather}"
    assert collectives(text) == ["gather", "scatter", None]


def test_ranks_in_groups_of_two_are_not_taken_for_sendrecv():
    text = unnamed_table("sendrecv", checked=False)
    assert collectives(text) == ["sendrecv"]
    assert collectives(text.replace("Rank  3 Group  0", "Rank  3 Group  1")) == [None]


def test_real_tables_are_told_without_their_names():
    for path in corpus("public/perf").glob("superbench_*"):
        (found,) = collectives(path.read_text())
        assert path.name == f"superbench_{(found or '').replace('_', '')}_old.log"
    for file in read_files(corpus("public/perf"), corpus("recorded/perf")):
        text = Path(file.path).read_text(errors="replace")
        named = [each.collective for each in file.benchmarks]
        if "Collective test starting" in text and file.verdict == "passed":
            found = collectives(re.sub(r".*_perf.*\n", "", text))
            assert found == named or file.benchmarks[0].ranks <= 2, file.path
            assert all(one in (other, None) for one, other in zip(found, named, strict=True))


@pytest.mark.parametrize(
    ("other", "slower"), [("all_reduce", "reduce_scatter"), ("all_gather", "alltoall")]
)
def test_one_collective_does_not_hide_the_slowdown_of_another(other, slower):
    write_side("old", {other: 3, slower: 1})
    write_side("new", {other: 3, slower: 1.3})
    assert re.match(rf"{slower}_float\w* is 30% slower", compare("old", "new").reason)


def test_tables_that_cannot_be_told_apart_pass_only_if_they_agree():
    write_side("old", {"gather": 3, "scatter": 1})
    write_side("new", {"gather": 3, "scatter": 1.3})
    found = compare("old", "new")
    assert (found.verdict, "of different collectives" in found.reason) == ("no_verdict", True)
    assert compare(Path("old").glob("0*"), Path("new").glob("0*")).verdict == "passed"


def test_the_history_keeps_collectives_apart_or_refuses_them():
    write_side("logs", {"all_reduce": 3, "reduce_scatter": 1, "gather": 1})
    for command in ("import", "logs"), ("pin", "logs/20.log"):
        refused = in_process("history", *command, expect=2).stderr
        assert "logs/20.log: its table does not show which collective" in refused
    Path("logs/20.log").rename("gather.log")
    in_process("history", "import", "gather.log")
    trends = json.loads(ringcheck("history", "trend", "--json").stdout)["trends"]
    assert {each["series"]["name"]: len(each["points"]) for each in trends} == {
        "all_reduce_float_sum": 4,
        "reduce_scatter_float_sum": 4,
        "gather_float": 1,
    }
