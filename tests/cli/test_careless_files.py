"""Files as people type and save them give the clean file's result, or name what is wrong."""

import json
import os
from datetime import date
from pathlib import Path

import pytest
from typer.main import get_group

from ringcheck import UsageError
from ringcheck.cli.main import app
from ringcheck.formats.experiment import read_experiment
from ringcheck.formats.hostfile import read_hostfile
from ringcheck.formats.profiles import KnownFailure, read_known_failures, read_profile
from ringcheck.formats.yaml_file import read_yaml
from ringcheck.model.launch.placement import Host
from support.cli import in_process


def write(name, content):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def planned(*args, expect=0):
    done = in_process("bench", "--dry-run", "--bin-dir", ".", "--ranks", 2, *args, expect=expect)
    return done.stderr if expect else done.stdout


def suite(keys):
    path = write("p.yaml", f"Profiles: {{p: {{Tests: {{executable: unit, {keys}}}}}}}")
    (entry,) = read_profile(path, "p").values()
    return entry


@pytest.mark.parametrize(
    "content",
    [
        *("a:\r\n  b: é\r\n".encode(name) for name in ("utf-8-sig", "utf-16")),
        "\ufeffa:\r\n  b: é\r\n".encode("utf-16-be"),
        "A:\t# ours\n  b:\té\t\n",
        "a:\n\u202f\xa0b:\xa0é\u200b",
    ],
)
def test_yaml_however_it_was_saved(content):
    assert read_yaml(write("f.yaml", content)) == {"a": {"b": "é"}}


def test_json_may_have_comments_and_trailing_commas():
    text = '// it\'s "ours"\n{/* was\n 2 */ "a": 1, // one\n\t"b": ["//x", "/*y*/",],}'
    assert read_yaml(write("f.json", text)) == {"a": "1", "b": ["//x", "/*y*/"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\nb: caf\xe9", ":2: this is not UTF-8"),
        ("a: 1".encode("utf-16-le"), "save it as UTF-8"),  # without a byte order mark
        ("a: 1\nb: [\u201cSlow*\u201d]", ":2: .* is typographic"),
        ("a: [\u2013m, slow]", ":1: .* is typographic"),
        ("env: {NCCL_DEBUG_SUBSYS: INIT,GRAPH}", "'GRAPH' has no value; put quotes"),
        ("a: [*Slow*]", r"put quotes around a value that begins with '\*'"),
        ("a:\n\tb: 1", ":2: .* indent with spaces"),
        ("bench: 1\nBench: 2", ":2: the key 'Bench' stands twice"),
        ('a: "\\0"', "cannot be part of a value"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 50}]", "expands to more than the limit"),
    ],
    ids=range(10),
)
def test_what_would_be_misread_is_refused(content, message):
    with pytest.raises(UsageError, match=message):
        read_yaml(write("f.yaml", content))


def test_an_endless_file_is_refused():
    assert "larger than the limit" in planned("--config", "/dev/zero", expect=2)


def test_a_profile_in_any_spelling():
    entry = suite(
        "Framework: GTest, INCLUDE: Ring.*, exclude: ~, timeout: ' 5 ', env: {a: no, B: 1:30}, "
        "known-failures: {Test: A.B, reason: slow, expires: 2027-03-31}"
    )
    assert (entry.framework, entry.include, entry.exclude) == ("gtest", ("Ring.*",), ())
    assert (entry.timeout, entry.env) == (5, {"a": "no", "B": "1:30"})
    assert entry.known_failures == (KnownFailure("A.B", "slow", date(2027, 3, 31)),)
    assert read_known_failures(write("k.yaml", "Known-Failures:\n# none")) == ()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("args: -m slow", r"tests\[0\].args: this may be several items"),
        ("timeout: 5, Timeout: 6", "'timeout' stands twice"),
        ("env: [A=1]", "env: expected 'key: value' lines"),
        ("ranks: two", "ranks: expected a whole number$"),
        ("name: ''", "name: it is empty"),
    ],
)
def test_a_mistake_in_a_profile(keys, message):
    with pytest.raises(UsageError, match=message):
        suite(f"framework: gtest, {keys}")


def test_an_experiment_in_any_spelling():
    text = "Baseline:\nVariants: {Name: a, Timed: Off, expect: {Ring-Channels: 4}}"
    _baseline, variant = read_experiment(write("e.yaml", text)).variants
    assert (variant.name, variant.timed, variant.expect[0].fact) == ("a", False, "ring_channels")


def test_settings_in_any_spelling():
    clean = planned("--max-bytes", "1M", "--env", "NCCL_ALGO=off", "gather")
    text = "BENCH:\n  maxBytes: 1 MiB\n  collectives: Gather\n  env: {NCCL_ALGO: off}\ntest:\n"
    write("ringcheck.yaml", text)
    assert planned() == clean
    assert planned("--max-bytes", "1\xa0mb") == clean


def test_rccl_json_in_any_spelling(monkeypatch):
    monkeypatch.setenv("AMDGPU_FAMILIES", "gfx94X-dcgpu")
    clean = write("clean.json", json.dumps({"max_size": "1M", "test_iters": "7"}))
    overrides = {"gfx94X-dcgpu": {"Max-Size": "1mb", "test_iters": None}, "gfx1151": None}
    write("rccl.json", json.dumps({"testIters": 7, "GPU_Overrides": overrides}))
    assert planned("--config", "rccl.json") == planned("--config", clean)
    assert "--iters 7 " in planned("--config", clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bench: {max-bytes: 1M, max_bytes: 2M}", "'max-bytes' stands twice"),
        ("bench:\n  library:\n", "bench.library: it has no value"),
        ("bench: {out: ~no-such-user/runs}", "bench.out: '~no-such-user/runs' is in no user's"),
        ("bench:\n  env:\n    A:\n", "bench.env: give A one value"),
        ("bench: {max-bytes: 1.000}", "not a whole number of bytes"),
        ("Floors: {collective: gather, size: 1G}", "floors[0]: add the key 'busbw'"),
    ],
)
def test_a_mistake_in_the_settings(text, message):
    write("ringcheck.yaml", text)
    assert message in planned(expect=2)


def test_a_command_has_a_section_only_if_it_reads_it():
    for name, command in get_group(app).commands.items():
        write("ringcheck.yaml", f"{name}:")
        planned(expect=0 if any(each.name == "config" for each in command.params) else 2)


def test_settings_that_would_not_be_read_whole_are_refused():
    os.mkfifo("pipe")
    assert "is a pipe" in planned("--config", "pipe", expect=2)
    write("ringcheck.yml", "")
    assert "rename it to ringcheck.yaml" in planned(expect=2)
    Path("ringcheck.yaml").symlink_to("gone")
    assert "cannot read ringcheck.yaml" in planned(expect=2)


def test_every_path_counts_from_the_settings_file():
    text = "test: {profile: p, build-dir: my out}\n"
    write("ci/s.yaml", text + "profiles: {p: {tests: [{executable: a, framework: gtest}]}}")
    assert "ci/my out;" in in_process("test", "--config", "ci/s.yaml", expect=2).stderr


def test_a_host_is_one_host_in_any_case():
    assert read_hostfile(write("hosts", "Node1:2\nnode1\n010\nno")) == (
        Host("Node1", 3),
        Host("010"),
        Host("no"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:8 slots=4", "given twice"),
        ("a slots=9999999", "from 1 to"),
        ("a\n" * 200_000, "lines"),
        ("a:4096\n" * 300, "limit of 1,048,576 slots"),
    ],
    ids=range(4),
)
def test_a_mistake_in_a_host_file(text, message):
    with pytest.raises(UsageError, match=message):
        read_hostfile(write("hosts", text))
