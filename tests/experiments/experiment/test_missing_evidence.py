"""An experiment does not pass on what its launches failed to show."""

from pathlib import Path

import pytest

from support.cli import read_result, ringcheck, start_ringcheck, wait_until
from support.copies import FRESH, install, library, static_caller
from support.experiments import statuses
from support.libraries import rccl_double

BINARIES = ("--bin-dir", "tree/third_party/nccl-tests/build", "--ranks", 4)
BINARIES += ("--min-bytes", "1M", "--max-bytes", "2M")


def experiment(variants, *flags, **options):
    Path("e.yaml").write_text(f"variants: [{variants}]")
    ringcheck("experiment", "e.yaml", "--launches", 1, "--out", "run", *flags, **options)
    return read_result("run")


@pytest.mark.parametrize(
    "change", ["graph: {keep: ring}", "topology: {pcie_width: 1}", "needs: {gpus: 1}"]
)
def test_a_variant_that_is_skipped_for_want_of_a_dump_denies_the_pass(replay, change):
    result = experiment(
        f"{{name: a}}, {{name: b, {change}}}", *BINARIES, env={"NO_DUMPS": 1}, expect=3
    )
    assert statuses(result) == {"baseline": "passed", "a": "passed", "b": "skipped"}
    assert result["reason"].startswith("b: ")


def test_a_variant_that_left_out_sizes_is_not_shown_to_be_no_slower():
    little = (512 << 20) + (300 << 10)  # room for messages of 128 KiB
    variant = f"{{name: a, env: {{DOUBLE_FREE_BYTES: {little}}}, expect: {{time: not slower}}}}"
    flags = ("--library", rccl_double(), "--ranks-per-process", 2, "--iters", 1)
    flags += ("--min-bytes", "64K", "--tolerance", "999999%")
    env = {"NUM_GPUS": 2, "DOUBLE_FREE_BYTES": little + (256 << 10)}
    result = experiment(variant, *flags, env=env, expect=1)
    assert "only the baseline has all_reduce_float_sum on 2 ranks at 256 KiB" in result["reason"]


def test_an_expected_failure_on_the_wrong_library_is_no_pass(replay):
    binary = Path("tree/third_party/nccl-tests/build/all_reduce_perf")
    replayer = binary.rename(binary.with_name("replayer")).absolute()
    broken = f"{static_caller()}; echo boom; exit 1"
    binary.write_text(f'#!/bin/sh\n[ -z "$BROKEN" ] && exec {replayer} "$@"\n{broken}\n')
    binary.chmod(0o755)
    variant = f"{{name: a, library: {library(FRESH)}, env: {{BROKEN: 1}}, must_fail: boom}}"
    result = experiment(variant, *BINARIES, expect=1)
    assert statuses(result) == {"baseline": "passed", "a": "failed"}
    assert "statically linked" in result["reason"]


def test_a_variant_that_measured_nothing_denies_the_pass(replay):
    binary = Path("tree/third_party/nccl-tests/build/all_reduce_perf")
    replayer = binary.rename(binary.with_name("replayer")).absolute()
    rounded_down = '[ -z "$EMPTY" ] && cat || sed -E "s/^ +8 +2 / 0 0 /"'
    binary.write_text(f'#!/bin/sh\n{replayer} "$@" | {{ {rounded_down}; }}\n')
    binary.chmod(0o755)
    variants = "{name: a}, {name: b, env: {EMPTY: 1}, expect: {time: not slower}}"
    result = experiment(variants, *BINARIES, "--min-bytes", 8, "--max-bytes", 8, expect=3)
    assert (statuses(result)["b"], result["reason"][:3]) == ("skipped", "b: ")


def test_a_library_that_is_rebuilt_between_launches_fails_the_experiment():
    file = install(rccl_double(), "build/librccl.so")
    Path("rebuilt").write_bytes(file.read_bytes() + b"\0")
    Path("e.yaml").write_text("variants: [{name: a}]")
    flags = ("--library", file, "--ranks-per-process", 2, "--iters", 1, "--max-bytes", 8)
    flags += ("--launches", 20, "--out", "run")
    with start_ringcheck("experiment", "e.yaml", *flags, env={"NUM_GPUS": 2}) as process:
        wait_until(Path("run/raw/launches").exists)
        Path("rebuilt").replace(file)
        process.communicate()
    assert (process.returncode, read_result("run")["findings"][0]["code"]) == (1, "wrong_library")
