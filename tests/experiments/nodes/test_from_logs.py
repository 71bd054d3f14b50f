"""`ringcheck nodes --from`, and what the command refuses."""

import re
from itertools import combinations
from pathlib import Path

import pytest

from support.cli import in_process, read_result
from support.libraries import rccl_double
from support.logs import table
from support.needs import corpus


def write(one, other, slowdown=1.0, edit=lambda text: text):
    text = table(host="HOST", times=[time * slowdown for time in (100, 200, 400)])
    Path("logs").mkdir(exist_ok=True)
    name = f"logs/{len(list(Path('logs').iterdir()))}.log"
    Path(name).write_text(edit(text.replace("HOST", one, 1).replace("HOST", other, 1)))


def judge(*arguments, expect=1):
    shown = in_process("nodes", "--from", *arguments, "--out", "run", expect=expect).stdout
    result = read_result("run")
    return shown, result, {host["host"]: host["status"] for host in result["fleet"]["hosts"]}


def test_hosts_and_links_of_pairwise_logs():
    for pair in combinations(("g1", "g2", "g3", "g4", "g10"), 2):
        write(*pair, 1.5 if "g10" in pair or pair == ("g1", "g2") else 1)
    write("g1", "g5", 1.5)
    for partner in ("g1", "g3"):
        write(partner, "g6", edit=lambda text: text.replace(": 0 OK", ": 4 FAILED"))
    write("g1", "g7", edit=lambda text: text.replace("all_reduce", "all_gather"))
    Path("logs/notes.txt").write_text("ran on Monday\n")

    shown, result, hosts = judge("logs")
    assert list(hosts.items()) == [
        *((host, "good") for host in ("g1", "g2", "g3", "g4")),
        ("g5", "unclear"),
        ("g6", "wrong_values"),
        ("g7", "untested"),
        ("g10", "slow"),
    ]
    assert [link["hosts"] for link in result["fleet"]["links"]] == [["g1", "g2"]]
    assert "all_reduce of 16 MiB" in shown
    assert "cannot tell whether the link or g5 is at fault" in shown
    assert shown.count("is left out") == 2
    assert Path("run/exclude.txt").read_text() == "g6,g10\n"
    assert "| g10 | slow |" in Path("run/summary.md").read_text()
    assert 'title="g1 + g10: 27.96 GB/s">67' in Path("run/report.html").read_text()

    _, _, hosts = judge("logs/1.log", "logs/2.log", expect=0)
    assert (set(hosts.values()), Path("run/exclude.txt").read_text()) == ({"good"}, "")


def good_fleet():
    for pair in combinations("abcd", 2):
        write(*pair)


@pytest.mark.parametrize(
    "log",
    [
        "./all_reduce_perf: error while loading shared libraries: libnccl.so.2: no\n",
        table(ranks=3, host="H")
        .replace(" H ", " e ", 1)
        .replace(" H ", " f ", 1)
        .replace("0 OK", "4 FAILED"),
        "",
        "Killed\n",
        "waiting for the other host\n",
    ],
    ids=["without a table", "of three hosts", "empty", "killed", "never began"],
)
def test_a_failed_launch_that_is_left_out_denies_the_pass(log):
    good_fleet()
    Path("logs/dead.log").write_text(log)
    _, result, hosts = judge("logs", expect=3)
    assert (set(hosts.values()), "dead.log is left out" in result["reason"]) == ({"good"}, True)


def test_wrong_values_count_whichever_collective_is_judged():
    good_fleet()
    write(
        "a", "b", edit=lambda t: t.replace("all_reduce", "all_gather").replace("0 OK", "4 FAILED")
    )
    assert judge("logs", "--collective", "all_reduce")[2]["a"] == "unclear"


def test_a_host_with_only_another_collective_is_untested():
    good_fleet()
    write("a", "e", edit=lambda text: text.replace("all_reduce", "all_gather"))
    assert judge("logs", "--collective", "all_reduce", expect=3)[2]["e"] == "untested"


def test_a_death_after_a_whole_table_counts_against_its_hosts():
    good_fleet()
    death = "mpirun noticed that process rank 1 with PID 7 on node e exited on signal 11\n"
    for partner in "ab":
        write(partner, "e", edit=lambda text: text + death)
    assert judge("logs")[2]["e"] == "fails"


def test_a_host_without_a_figure_is_not_held_to_have_met_the_floor():
    good_fleet()
    for host in "abc":
        write(host, host)
    _, _, hosts = judge("logs", "--floor-alone", 1, expect=3)
    assert hosts == {"a": "good", "b": "good", "c": "good", "d": "untested"}


def test_a_host_whose_pair_has_no_time_is_not_as_fast_as_the_fleet():
    good_fleet()
    write("a", "e", edit=lambda text: re.sub(r"400\.00 +41\.94 +41\.94", "0.00 0.00 0.00", text))
    assert judge("logs", expect=3)[2]["e"] == "untested"


def test_a_name_in_a_log_stays_text():
    odd = "<b>[red]$(id)"
    for pair in combinations(("a", "b", "c", odd), 2):
        write(*pair, 2 if odd in pair else 1)
    shown, _, hosts = judge("logs")
    assert (hosts[odd], odd in shown) == ("slow", True)
    assert odd not in Path("run/report.html").read_text() + Path("run/summary.md").read_text()
    assert Path("run/exclude.txt").read_text() == ""


def test_real_pairwise_logs():
    _, result, hosts = judge(*sorted(corpus("public/perf").glob("h100_pair_*.log")))
    assert "unclear" in hosts.values()
    assert {launch["ending"] for launch in result["fleet"]["launches"]} == {"ran", "fails"}
    assert Path("run/exclude.txt").read_text() == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give a --hostfile"),
        (("--nodes", 4, "--partition", "gpu"), "give --nodes and --partition to salloc"),
        (("hosts",), "logs go with --from"),
        (("--from", "hosts"), "found no table of one or two hosts"),
        (("--from", "hosts", "--tolerance", "100%"), "between 0% and 100%"),
        (("--from", "hosts", "--floor", "nan"), "above 0"),
        (("--hostfile", "hosts", "--launcher", "mpich", "--dry-run"), "do not fall evenly"),
    ],
)
def test_refusals(arguments, message):
    Path("hosts").write_text("n1:2\nn2:4\n")
    assert message in in_process("nodes", "--library", rccl_double(), *arguments, expect=2).stderr


def fleet_with_a_slow_host(bus_id):
    """Each host has two ranks, and all print the same device."""
    Path("logs").mkdir()
    for one, other in combinations("abcd", 2):
        times = [time * (2 if other == "d" else 1) for time in (100, 200, 400)]
        text = table(host="HOST", times=times, ranks=4).replace("HOST", one, 2)
        text = re.sub(r"\d \[0000:1\d:00\]", f"0 [{bus_id}]", text.replace("HOST", other))
        Path(f"logs/{one}{other}.log").write_text(text)


def test_a_slow_host_is_found_where_bus_ids_lack_their_domain():
    fleet_with_a_slow_host("0x01")
    assert judge("logs")[2] == {"a": "good", "b": "good", "c": "good", "d": "slow"}


def test_pairs_on_shared_gpus_give_no_verdict():
    fleet_with_a_slow_host("0009:01:00")
    assert "the speed is not judged" in judge("logs", expect=3)[1]["reason"]
