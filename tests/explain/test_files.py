import gzip
import os
import random
import re
from pathlib import Path

import msgspec
import pytest

from ringcheck import UsageError, read_files
from ringcheck.explain import files
from ringcheck.formats import stream
from ringcheck.formats.perf import draft
from ringcheck.model.run.verdict import judge_files
from ringcheck.report.explain import file_lines
from ringcheck.report.terminal import make_console
from support.logs import RECORDED, codes, explain, recorded, table

SAMPLES = [
    "perf/wrong.log",
    "perf/tagged.log",
    "perf/wrong.json",
    "ras_stalled.txt",
    "junit/ctest.xml",
    "nccl2.30_one_host/custom.graph.xml",
    "nccl2.30_one_host/search.topo.xml",
]
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "colours": lambda text: re.sub(r"(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", text),
    "nul": lambda text: text.replace("\n", "\n\0", 1),
}
PASTED_AS = {
    "markdown": lambda text: f"It fails, see:\n\n```console\n{text}\n```\nThanks!\n",
    "with its command": lambda text: f"$ cat result\n{text}",
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
    "no hashes": lambda text: text.replace("#", ""),
    "collapsed": lambda text: re.sub(r"(?m)^ +| +$", "", re.sub(" +", " ", text)),
    "tabs": lambda text: re.sub("  +", "\t", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("way", SAVED_AS)
def test_however_a_file_was_saved_it_reads_the_same(name, way):
    assert explain(SAVED_AS[way](recorded(name))) == explain(recorded(name))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("way", PASTED_AS)
def test_however_a_file_was_pasted_it_shows_the_same(name, way):
    pasted, clean = explain(PASTED_AS[way](recorded(name))), explain(recorded(name))
    assert (pasted.kind, codes(pasted)) == (clean.kind, codes(clean))
    assert pasted.benchmarks == clean.benchmarks


@pytest.mark.parametrize(
    ("name", "verdict", "expected"),
    [
        ("perf/wrong.log", "wrong", ["wrong_values"]),
        ("perf/usage.log", "failed", ["usage_text"]),
        ("perf/killed.log", "failed", ["rank_died", "peer_lost"]),
        ("perf/dupgpu.log", "failed", ["duplicate_gpu"]),
        ("perf/badif.log", "failed", ["no_interface"]),
        ("perf/too_many_gpus.log", "failed", ["too_few_gpus"]),
        ("perf/stamps.log", "ok", ["not_checked"]),
        ("perf/one_rank.log", "ok", ["single_rank"]),
        ("perf/alltoall.log", "ok", []),
        ("perf/sendrecv.log", "ok", []),
        ("nccl2.28_four_hosts/invalid.log", "failed", ["invalid_graph"]),
        ("nccl2.28_four_hosts/weak.log", "ok", []),
    ],
)
def test_recorded_runs(name, verdict, expected):
    (file,) = read_files(RECORDED / name)
    assert ([each.verdict for each in file.benchmarks], codes(file)) == ([verdict], expected)


def test_cut_off_gzip_keeps_what_came_before():
    file = explain(gzip.compress(table().encode())[:-4])
    assert (len(file.benchmarks[0].rows), codes(file)) == (3, ["unreadable_file"])


def test_a_folder_gives_each_file_once_and_waits_for_no_pipe():
    Path("d/sub").mkdir(parents=True)
    Path("d/sub/a.log").write_text(table())
    Path("d/b.bin").write_bytes(random.Random(0).randbytes(9999))
    Path("d/loop").symlink_to(".")
    os.mkfifo("d/pipe")
    assert [(file.path, file.kind) for file in read_files("d", "d/sub/a.log")] == [
        ("d/b.bin", "unknown"),
        ("d/sub/a.log", "nccl-tests"),
    ]


@pytest.mark.parametrize(
    ("module", "limit", "content", "message"),
    [
        (stream, "MAX_LINE_BYTES", "x" * 99, "input.log:1: the line is longer"),
        (stream, "_EXPANSION_GRACE", gzip.compress(b"\n" * 10**6), "expands more than 500 times"),
        (files, "MAX_DOCUMENT_BYTES", "<system>  </system>", "read up to"),
        (draft, "MAX_ROWS", table(), "rows or .* benchmarks; split"),
    ],
    ids=["line", "gzip", "document", "rows"],
)
def test_input_past_a_limit_is_refused(module, limit, content, message, monkeypatch):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(UsageError, match=message):
        explain(content)


def test_a_refusal_names_a_file_that_is_called_like_its_first_word(monkeypatch):
    monkeypatch.setattr(draft, "MAX_ROWS", 2)
    Path("it").write_text(table())
    with pytest.raises(UsageError, match=r"^it: it has more than"):
        files.read_file("it")


def test_many_findings_of_one_code_are_counted():
    file = explain(table().replace("0 OK", "1 FAILED") * 23)
    assert codes(file) == ["wrong_values"] * 20
    assert file.findings[-1].message.startswith("3 more findings")


def mutated(rng, text):
    odd = [
        "",
        "-1",
        "0",
        "9" * 5000,
        "1e999",
        "nan",
        "٣",
        "{x}",
        "\n",
        '"',
        "null",
        "[]",
        "\\ud800",
    ]
    words = re.split(r"(\W)", text)
    for _ in range(rng.randint(1, 6)):
        words[rng.randrange(len(words))] = rng.choice(odd + rng.sample(words, 4))
    lines = "".join(words).splitlines(keepends=True)
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randrange(len(lines)), rng.choice(lines))
    return "".join(lines)


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_are_explained_without_a_crash(name):
    console = make_console()
    for seed in range(40):
        file = explain(mutated(random.Random(seed), recorded(name)))
        assert msgspec.json.decode(msgspec.json.encode(file))["kind"] == file.kind
        for line in file_lines(file, alone=True, verbose=True):
            console.print(line)


def test_a_report_in_which_nothing_ran_is_not_lost_among_passing_files():
    files = [explain(table()), explain("<testsuites/>")]
    assert judge_files(files) == ("passed", "no failure shows in 2 files; nothing ran in 1")


@pytest.mark.parametrize(
    "prefix", ["[1,0]<stdout>:", " 0: ", "2026-01-02T03:04:05.1234567Z ", "> "]
)
@pytest.mark.parametrize(
    "name", ["perf/wrong.json", "nccl2.30_one_host/custom.graph.xml", "junit/ctest.xml"]
)
def test_xml_and_json_behind_prefixes_read_like_clean_ones(name, prefix):
    text = recorded(name)
    assert explain("".join(prefix + line for line in text.splitlines(True))) == explain(text)
