"""`ringcheck experiment`, on a stand-in that replays what a real NCCL printed."""

import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from ringcheck import UsageError, compare
from support.cli import in_process, read_result, start_ringcheck, wait_until
from support.experiments import statuses, table
from support.logs import recorded

HEAD = """
benchmark: {bin-dir: tree/third_party/nccl-tests/build, ranks: 4, min-bytes: 1M, max-bytes: 2M}
"""


def write(variants):
    Path("study.yaml").write_text(f"{HEAD}variants:\n" + "".join(f"- {v}\n" for v in variants))
    return ("experiment", "study.yaml", "--out", "run")


def tables(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}


def test_the_graph_search_study(replay):
    flags = ("--root", "tree", "--run-id", "r1", "--cycles", 2, "--iterations", 7, "--launches", 3)
    inherited = {"NCCL_ALGO": "Tree", "RCCL_X": 1, "TORCH_NCCL_X": 1, "NCCL_IB_HCA": "mlx5"}
    more = ("--keep-env", "NCCL_IB_*", "--env", "NCCL_BUFFSIZE=1")
    shown = in_process("experiment", "graph-search", *flags, *more, env=inherited).stdout
    run = Path("tree/logs/ch19_graph_search/r1")
    result = read_result(run)
    assert result["run"]["id"] == "r1"
    assert Counter(statuses(result).values()) == {"passed": 7, "skipped": 1}
    assert "weak_fallback cannot apply here: gpus is 1; it needs at least 2" in shown
    assert "differs coll channels: 64 -> 2" in shown
    # The baseline has more than 16 channels already.
    [trivial] = [f for f in result["findings"] if f["code"] == "trivial_expectation"]
    assert trivial["message"].startswith("postset_min16: the baseline meets")
    assert "coll_channels 64; the baseline meets" in shown
    assert "coll channels: 64 -" in (run / "summary.md").read_text()

    launches = replay()
    probes, timed = launches[:7], launches[7:]
    assert {launch["NCCL_DEBUG"] for launch in probes} == {"INFO"}
    assert len(timed) == 5 * 3
    for launch in timed:
        assert (launch["--run_cycles"], launch["--iters"], launch["--average"]) == ("2", "7", "3")
        assert launch["NCCL_DEBUG"] == "WARN"
        assert not any("DUMP" in name for name in launch)
    for launch in launches:
        assert inherited.keys() & launch.keys() == {"NCCL_IB_HCA"}
        assert (launch["NCCL_CONF_FILE"], launch["NCCL_BUFFSIZE"]) == ("/dev/null", "1")

    # NCCL itself dumped this ring and tree after it had read them.
    given = (run / "xml/replay_custom_one.given-graph.xml").read_text()
    assert recorded("nccl2.30_one_host/custom.graph.xml").startswith(given[: -len("</graphs>\n")])
    search = {row["config"]: row for row in table(run / "search_summary.csv")}
    custom = search["replay_custom_one"]
    assert (custom["ring_base_channels"], custom["final_coll_channels"]) == ("1", "2")
    assert (custom["ring_xml_load_line"], custom["tree_xml_id_present"]) == ("1", "1")
    assert search["replay_ring_only"]["tree_xml_id_present"] == "0"
    rings = [r for r in table(run / "final_ring_orders.csv") if r["config"] == "replay_custom_one"]
    assert [list(row.values())[1:] for row in rings] == [[c, "2", "0-2-1-3"] for c in "01"]
    graphs = [r for r in table(run / "resolved_graphs.csv") if r["config"] == "replay_custom_one"]
    assert [row["orders"] for row in graphs] == ["0-2-1-3", "0-3-1-2", "", "", ""]
    assert [list(row.values()) for row in table(run / "failure_matrix.csv")] == [
        ["invalid_graph_device", "3", "dev 255 not found", "1"]
    ]
    raw = table(run / "raw_measurements.csv")
    assert len({(r["config"], r["replicate"], r["cycle"], r["size_bytes"]) for r in raw}) == 90
    assert {row["size_bytes"] for row in raw} == {"4096", "524288", "67108864"}
    for row in table(run / "performance_summary.csv"):
        if row["config"] == "replay_custom_one":
            assert float(row["interval_low_percent"]) < 200 < float(row["interval_high_percent"])
    manifest = (run / "manifest.txt").read_text()
    assert "\nsearch_native.library_version=2.30.7" in manifest
    assert "\npostset_max4.env.NCCL_MAX_NCHANNELS=4\n" in manifest
    assert "removed_variables=NCCL_ALGO, " in manifest
    assert "\nmargin=0.02\n" in manifest
    assert len(list(run.glob("raw/launches/*/*.log"))) == 15

    Path("copy").mkdir()
    shutil.copy(run / "events.jsonl", "copy")
    in_process("report", "copy")
    assert len(tables(run)) == 6
    assert tables("copy") == tables(run)

    stored = compare(f"{run}@search_native", f"{run}@postset_max4")
    assert stored.verdict == "passed"
    assert {d.name for d in stored.differences} == {"coll channels", "NCCL_MAX_NCHANNELS"}
    with pytest.raises(UsageError, match="several variants; pick one"):
        compare(run, run)


def test_what_fails_is_reported_and_the_rest_goes_on(replay):
    command = write(
        [
            "{name: ignored, env: {NCCL_MAX_NCHANNELS: 8}, expect: {coll_channels: at most 8}}",
            "{name: survives, env: {NCCL_X: 1}, must_fail: NCCL_X}",
            "{name: otherwise, graph: {bad_device: 255}, must_fail: NCCL_DEBUG=INFO}",
            "{name: crashes, graph: {bad_device: 255}}",
            "{name: wrong, env: {WRONG: 1}}",
            "{name: slow, env: {SLOW: 1.5}, expect: {time: not slower}}",
            "{name: meant, env: {SLOW: 1.5}, expect: {time: slower}}",
            "{name: eight, graph: {ring: 0-2-4-6-1-3-5-7}}",
        ]
    )
    in_process(*command, "--launches", 3, expect=1)
    result = read_result("run")
    reasons = {case["id"]: case["reason"] for case in result["cases"] if case["status"] == "failed"}
    assert reasons.pop("ignored") == "coll_channels is 64; expected at most 8"
    assert "but ran to its end" in reasons.pop("survives")
    assert "but the failure was" in reasons.pop("otherwise")
    assert "255" in reasons.pop("crashes")
    assert "wrong" in reasons.pop("wrong")
    assert reasons.pop("slow").startswith("time is slower; expected not slower")
    assert not reasons
    assert (statuses(result)["meant"], statuses(result)["eight"]) == ("passed", "skipped")
    assert [each["candidate"] for each in result["comparisons"]] == ["ignored", "slow", "meant"]


def test_an_experiment_without_a_variant_that_ran_has_no_verdict(replay):
    in_process(*write(["{name: a, topology: {gpu_links: 0}}"]), "--launches", 1, expect=3)
    assert "no NVLink or xGMI" in read_result("run")["cases"][1]["reason"]


@pytest.mark.parametrize(
    ("ending", "flags", "kept"), [("SIGKILL", (), 2), ("SIGINT", ("--iters", 9), 0)]
)
def test_only_the_very_same_experiment_resumes(replay, ending, flags, kept):
    Path("run").mkdir()
    Path("run/manifest.txt").write_text("the user's own")
    command = (*write(["{name: a, env: {SLOW: 2}}"]), "--launches", 4)
    with start_ringcheck(*command, env={"HANG_AT": 8}) as process:  # in the third block
        wait_until(lambda: len(replay()) == 8)
        process.send_signal(getattr(signal, ending))
        shown = process.communicate()[0]
    assert ("to resume" in shown) == (ending == "SIGINT")
    in_process(*command, *flags)
    assert len(replay()) == 8 + 2 + 2 * (4 - kept)
    [comparison] = read_result("run")["comparisons"]
    size = comparison["curves"][0]["sizes"][0]
    assert (size["baseline"]["launches"], size["candidate"]["launches"]) == (4, 4)
    assert size["shift"] == "slower"
    assert len(list(Path("run").glob("raw/launches/*/*.log"))) == 8
    assert Path("run/manifest.txt.~1~").read_text() == "the user's own"
    assert not Path("run/unfinished.jsonl").exists()


def test_a_record_without_variants_keeps_its_tables(replay):
    in_process(*write(["{name: a}"]), "--launches", 1, expect=0)
    written, record = tables("run"), Path("run/events.jsonl")
    events = record.read_text().splitlines(keepends=True)
    record.write_text("".join(line for line in events if '"variant_probed"' not in line))
    in_process("report", "run")
    assert (read_result("run")["variants"], len(written)) == ([], 6)
    assert tables("run") == written


def test_the_printed_study_can_be_edited_and_flags_win(replay):
    text = in_process("experiment", "graph-search", "--print").stdout
    Path("mine.yaml").write_text(text.replace("iters: 20", "iters: 33"))
    Path("ringcheck.yaml").write_text("experiment: {iters: 1, launches: 6}")
    shown = in_process(
        "experiment", "mine.yaml", "--root", "tree", "--ranks", 2, "--dry-run"
    ).stdout
    assert "--ngpus 2 " in shown
    assert "--iters 33 " in shown
    assert "postset_max4: a probe and 6 launches, NCCL_MAX_NCHANNELS=4" in shown
    assert replay() == []


def test_mistakes_are_refused_before_any_launch():
    assert "needs GPUs" in in_process("experiment", "graph-search", expect=2).stderr
    assert "graph-search" in in_process("experiment", "graph-serch", expect=2).stderr
    Path("a.yaml").write_text("benchmark: {out: /}\nvariants: [{name: a}]")
    assert "a.yaml: benchmark: unknown key" in in_process("experiment", "a.yaml", expect=2).stderr
    Path("a.yaml").write_text("benchmark: {collectives: al_reduce}\nvariants: [{name: a}]")
    assert "a.yaml: benchmark.collectives: " in in_process("experiment", "a.yaml", expect=2).stderr
    assert not Path("ringcheck-runs").exists()
