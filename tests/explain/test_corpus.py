import csv

import pytest

from ringcheck import read_files
from support.jobs import cause_of, jobs_of
from support.needs import corpus

WORST_FIRST = ("wrong", "failed", "truncated", "ok")


def rows_of(path, **options):
    with path.open() as file:
        return list(csv.DictReader(file, **options))


def test_every_table_gives_its_expected_answers():
    for expected in rows_of(corpus("public/perf/EXPECTED.tsv"), delimiter="\t"):
        name = expected.pop("file")
        runs = read_files(corpus(f"public/perf/{name}"))[0].benchmarks
        rows = [row for run in runs for row in run.rows]
        top = max(runs[0].rows, key=lambda row: row.bytes, default=None)
        found = {
            "runs": len(runs),
            "complete_rows": len(rows),
            "largest_size_bytes": max((row.bytes for row in rows), default=None),
            "oop_busbw_at_largest_first_run": top and top.out_of_place.busbw,
            "avg_busbw_first_run": runs[0].avg_busbw,
            "ranks": runs[0].ranks,
        }
        verdict = min((run.verdict for run in runs), key=WORST_FIRST.index)
        assert verdict == expected.pop("verdict"), name
        stated = {column: float(value) for column, value in expected.items() if value}
        assert {column: found[column] for column in stated} == stated, name
        assert "ranks" in stated or found["ranks"] is None, name


@pytest.mark.parametrize(
    ("folder", "kinds"),
    [
        ("public/debuglog", {"debug-log", "nccl-tests", "ras"}),
        ("public/graph", {"graph"}),
        ("public/junit", {"junit"}),
        ("public/osu", {"osu"}),
        ("public/topo", {"topology"}),
        ("public/smi", {"unknown"}),
        (
            "recorded",
            {
                "debug-log",
                "flight-recorder",
                "graph",
                "junit",
                "log",
                "nccl-tests",
                "ras",
                "topology",
            },
        ),
    ],
)
def test_every_file_is_recognised(folder, kinds):
    files = read_files(corpus(folder))
    assert {file.kind for file in files} == kinds
    damaged = [
        file.path for file in files for each in file.findings if each.code == "unreadable_file"
    ]
    assert [path for path in damaged if "cut_off" not in path] == []


@pytest.mark.parametrize("files", ["*", "*.log", "job.log"])
@pytest.mark.parametrize(
    ("job", "code", "rank"),
    [
        ("absent", "rank_absent", 2),
        ("absent_debug", "rank_absent", 3),
        ("crash", "exception", 1),
        ("diverged", "rank_absent", 2),
    ],
)
def test_a_recorded_job_names_its_guilty_rank_with_and_without_dumps(job, code, rank, files):
    cause = cause_of(*corpus(f"recorded/jobs/{job}").glob(files))
    assert (cause.code, cause.ranks) == (code, (rank,))


@pytest.mark.parametrize(
    ("files", "rank"),
    [("absent/*rank*", 2), ("diverged/*rank*", 2), ("absent_debug/nccl.*", 3)],
)
def test_dumps_or_debug_logs_alone_name_the_guilty_rank(files, rank):
    assert cause_of(*corpus("recorded/jobs").glob(files)).ranks == (rank,)


def test_the_reports_of_one_folder_are_told_apart():
    jobs = jobs_of(corpus("reports"))
    assert sum(len(job.files) == 1 for job in jobs) >= 20  # the rest show no whole launch


def test_the_log_of_each_hung_or_crashed_job_shows_a_failure():
    logs = read_files(*corpus("recorded/jobs").glob("*/job.log"))
    assert {file.verdict for file in logs} == {"failed"}


def test_the_weak_fallback_log_gives_its_authors_summary():
    answers = rows_of(corpus("public/v100_answers/search_summary.csv"))
    answer = next(row for row in answers if row["config"] == "weak_fallback")
    (file,) = read_files(corpus("public/debuglog/v100_weak_fallback_rank0_excerpt.log"))
    (found,) = file.communicators
    for name, search in ("ring", found.ring_search), ("tree", found.tree_search):
        assert search.pattern == int(answer[f"{name}_pattern"])
        assert search.channels == int(answer[f"{name}_base_channels"])
        assert search.bandwidth_intra == float(answer[f"{name}_bw_intra_GBs"])
        assert search.path_intra == answer[f"{name}_type_intra"]
    assert found.coll_channels == int(answer["final_coll_channels"])
    assert found.p2p_channels == int(answer["final_p2p_channels"])
    assert "-".join(map(str, found.first_ring)) == answer["first_final_ring_order"]
    assert found.fallback
