"""`check` and its reproducers on the double of RCCL and HIP, since no AMD GPU is at hand."""

import dataclasses
import os
import re
import subprocess
from itertools import cycle, islice
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from ringcheck.check import edits
from ringcheck.check.areas import AREAS, CALL_LEAKS, COMMUNICATOR_LEAKS, covered_by
from ringcheck.check.failure import Failure
from ringcheck.check.generate import Generator
from ringcheck.check.leaks import find_leak
from ringcheck.check.reproducer import Setting, render_reproducer
from ringcheck.check.search import Search
from ringcheck.model.check.messages import Usage
from ringcheck.model.check.program import Call, Communicator, Program, SavedProgram, Step
from ringcheck.model.check.summary import Fault
from ringcheck.programs.nccl import Nccl
from support.cli import in_process, read_result
from support.libraries import NATIVE, faulty_nccl, hip_double, rccl_double
from support.needs import missing, program

NEVER_HERE = {"scan", "barrier", "persistent", "non_blocking", "huge_counts"}
OPTIONAL = {"splits", "abort", "premultiplied_sums", "registered_buffers", "windows"}
DIALECT = Nccl(set(Nccl.functions) - {"ncclAlltoAll"})  # which RCCL spells otherwise
SEED = 3
COMPILERS = {"c": ("cc", "gcc"), "c++": ("c++", "g++")}  # nvcc takes it as C, and hipcc as C++


@pytest.fixture(autouse=True)
def four_gpus(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "4")


@pytest.fixture
def search(monkeypatch):
    """Runs the given programs, or else generated ones until they have every area but `without`.

    The clock ends nothing, so the machine's speed cannot decide a test.
    """
    endless = Generator.programs

    def until_covered(generator, wanted):
        for each, keep in islice(endless(generator), 100):
            yield each, keep
            together = (site for site in each.sites() if not each.is_alone(site.call.communicator))
            wanted -= {area for site in together for area in covered_by(site)}
            if not wanted:
                return

    def run(library, *arguments, programs=(), without=(), **options):
        wanted = set(AREAS) - {CALL_LEAKS, COMMUNICATOR_LEAKS, *without}
        given = [(each, False) for each in programs]
        monkeypatch.setattr(Generator, "programs", lambda g: given or until_covered(g, wanted))
        extent = ("--seed", SEED, "--seconds", 3600, "--max-bytes", "16K", "--timeout", 60)
        in_process("check", "--library", library, "--out", "run", *extent, *arguments, **options)
        return read_result("run")

    return run


def cases(result, field):
    return {case["id"]: case.get(field) for case in result["cases"]}


def assert_covers_all_but(result, skipped):
    statuses = {area: "skipped" if area in skipped else "passed" for area in AREAS}
    assert cases(result, "status") == statuses
    assert {area for area, calls in result["check"]["areas"].items() if not calls} == skipped
    assert all(cases(result, "reason")[area] for area in skipped)
    assert result["verdict"] == "passed"


def build(source, language, *, real_hip=False):
    """Compiles a reproducer, without a warning, and links it to the healthy double."""
    for header in ["rccl/rccl.h"] if real_hip else ["rccl/rccl.h", "hip/hip_runtime_api.h"]:
        Path("include", header).parent.mkdir(parents=True, exist_ok=True)
        Path("include", header).write_text(f'#include "{NATIVE}/rocm.h"\n')
    command = [program(*COMPILERS[language]), "-Wall", "-Wextra", "-Werror", "-Iinclude"]
    command += ["-DREAL_HIP", "-D__HIP_PLATFORM_AMD__"] if real_hip else []
    command += ["-x", language, source, "-x", "none", "-o", "repro", rccl_double(), hip_double()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def run_reproducer(**env):
    return subprocess.run(["./repro"], env=os.environ | env, capture_output=True, text=True)


def assert_reproducer_passes():
    done = run_reproducer()
    assert (done.returncode, done.stdout, done.stderr) == (0, "all is right\n", "")


def write_reproducer(program, symptom="output", ranks_per_process=1):
    fault = Fault(number=1, area="", summary="", program=program, reproducer="repro.c", replay="")
    setting = Setting("rccl", None, {}, ranks_per_process)
    source = render_reproducer(fault, Failure(symptom, ()), DIALECT, setting)
    Path("repro.c").write_text(source)
    return "repro.c"


def traits(program):
    for _, step, call in program.sites():
        communicator = program.communicator(call.communicator)
        origin = communicator.origin if call.communicator else "world"
        yield from ((step.mode, step.memory), (step.memory, origin), (step.mode, origin))
        yield from ((call.collective, call.in_place), call.dtype, call.op)
        yield from (("aborted", communicator.aborted), ("stream", call.stream))


def varied_programs():
    """Yields each step of a search that brings something new, as a program of its own."""
    seen = set()
    generator = Generator(
        without_8_bit_floats(DIALECT.offer(1)), ranks=3, max_bytes=2048, seed=SEED
    )
    for whole, _ in islice(generator.programs(), 60):
        for step in whole.steps:
            part = edits.without_idle_communicators(replace(whole, steps=(step,)))
            if len(step.calls) <= 6 and not seen.issuperset(traits(part)):
                seen.update(traits(part))
                yield part


def without_8_bit_floats(offer):
    return dataclasses.replace(offer, dtypes=[d for d in offer.dtypes if not d.startswith("f8")])


@pytest.mark.parametrize(
    ("ranks", "per_process", "skipped"), [(1, 1, {"roots"}), (2, 1, set()), (3, 3, {"graphs"})]
)
def test_a_healthy_library_passes_in_every_area(search, ranks, per_process, skipped):
    where = ("--ranks", ranks, "--ranks-per-process", per_process)
    result = search(rccl_double(), *where, without=NEVER_HERE | skipped)
    assert_covers_all_but(result, NEVER_HERE | skipped)
    assert not list(Path().glob("rccl-*")), "a communicator was not ended"


def test_an_older_library_skips_what_it_lacks(search):
    library = rccl_double("-DWITHOUT_ROOTED", "-DWITHOUT_OPTIONAL")
    skipped = NEVER_HERE | OPTIONAL | {"graphs"}
    result = search(library, "--ranks", 3, "--ranks-per-process", 3, without=skipped)
    assert_covers_all_but(result, skipped)
    for area in OPTIONAL:
        assert cases(result, "reason")[area].startswith("the library has no nccl")


@pytest.mark.parametrize(
    ("env", "status"), [({}, "passed"), ({"DOUBLE_DECLINES_WINDOWS": 1}, "skipped")]
)
def test_only_a_communicators_own_ranks_say_whether_it_got_a_window(search, env, status):
    step = Step(calls=(Call(count=5, communicator=1),), memory="window")
    split = Communicator(groups=((1, 2),), origin="split")
    programs = [Program(ranks=3, communicators=(split,), steps=(step,))]
    where = ("--ranks", 3, "--ranks-per-process", 3)
    result = search(rccl_double(), *where, programs=programs, env=env, expect=1)
    assert cases(result, "status")["windows"] == status


@pytest.mark.parametrize(
    ("first", "members"),
    [
        pytest.param(Call(collective="send", count=5), (0, 1, 2, 3), id="a send leaves ranks out"),
        pytest.param(None, (1, 2), id="the first rank of a process is not in the split"),
    ],
)
def test_all_processes_launch_a_groups_communicators_in_one_order(search, first, members):
    calls = tuple(filter(None, (first, Call(count=5, communicator=1), Call(count=5))))
    split = Communicator(groups=(members,), origin="split")
    programs = [Program(ranks=4, communicators=(split,), steps=(Step(calls=calls, mode="group"),))]
    where = ("--ranks", 4, "--ranks-per-process", 2)
    result = search(rccl_double(), *where, programs=programs, expect=1)
    assert cases(result, "status")["two_communicators"] == "passed"
    assert not result["check"].get("faults")


@pytest.mark.parametrize(
    ("fault", "code", "line", "complaint"),
    [
        ("dropped_tail", "wrong_values", "the last element is not written", "of the output is"),
        ("overrun", "stray_write", r"it writes \d bytes? after the output", "(after the output)"),
        ("gpu_leak", "leak", "it leaks 2 MiB of GPU memory per call", "bytes in each round"),
    ],
)
def test_a_planted_fault_is_found_and_reproduced(search, fault, code, line, complaint):
    calls = (Call(collective="all_gather", count=70), Call(op="max", count=3001, input_offset=3))
    programs = [Program(ranks=2, steps=(Step(calls=calls, mode="group"),))]
    library, env = faulty_nccl(rccl_double()), {"FAULT": fault}
    result = search(library, "--ranks", 2, programs=programs, env=env, expect=1)
    [found] = result["check"]["faults"]
    assert re.fullmatch(rf"all_reduce, sum, [\d,]+ floats?, 1 rank: {line}", found["summary"])
    assert code in [finding["code"] for finding in result["findings"]]
    for language in COMPILERS:
        build("run/repro1.c", language)
        done = run_reproducer(LD_PRELOAD=str(library), **env)
        assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
        assert_reproducer_passes()


def test_the_reproducers_of_generated_programs_pass_on_a_healthy_library():
    programs, offer = list(varied_programs()), DIALECT.offer(1)
    covered = {trait for each in programs for trait in traits(each)}
    assert covered >= {(mode, "reused") for mode in offer.modes}
    assert covered >= {("plain", kind) for kind in (*offer.memories, *offer.origins)}
    assert covered >= {(collective, False) for collective in offer.collectives}
    for each, language in zip(programs, cycle(COMPILERS)):
        build(write_reproducer(each), language)
        assert_reproducer_passes()


@pytest.mark.parametrize(("ranks_per_process", "language"), [(2, "c"), (4, "c++")])
def test_a_reproducer_keeps_several_ranks_in_one_process(ranks_per_process, language):
    offer = without_8_bit_floats(DIALECT.offer(ranks_per_process))
    whole, _ = next(Generator(offer, ranks=4, max_bytes=2048, seed=SEED).programs())
    made = Communicator(groups=((3, 1, 0, 2),), origin="new")
    call = Call(count=3001, communicator=len(whole.communicators) + 1)
    steps = (Step(calls=(call,), memory=memory) for memory in offer.memories)
    each = replace(whole, communicators=(*whole.communicators, made), steps=(*whole.steps, *steps))
    build(write_reproducer(each, ranks_per_process=ranks_per_process), language)
    assert_reproducer_passes()
    done = run_reproducer(LD_PRELOAD=str(faulty_nccl(rccl_double())), FAULT="dropped_tail")
    assert (done.returncode, "of the output is" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("resource", Usage._fields)
def test_the_reproducer_of_a_leak_passes_on_a_healthy_library(resource):
    made = Communicator(groups=((1, 0),), origin="new", aborted=True)
    steps = () if resource == "heap" else (Step(calls=(Call(count=5, communicator=1),)),)
    leaky = Program(ranks=2, communicators=(made,), steps=steps, renews_communicators=True)
    build(write_reproducer(leaky, resource), "c")
    assert_reproducer_passes()


def test_a_reproducer_that_cannot_start_does_not_blame_the_library():
    build(write_reproducer(Program(ranks=2, steps=(Step(calls=(Call(count=5),)),))), "c")
    done = run_reproducer(DOUBLE_FREE_BYTES="0")
    assert (done.returncode, "out of memory" in done.stderr) == (2, True)


@pytest.mark.parametrize(("language", "symptom"), [("c", "output"), ("c++", "gpu")])
def test_a_reproducer_suits_hips_real_headers(language, symptom):
    if not Path("/usr/include/hip/hip_runtime_api.h").exists():
        missing("HIP's headers are not installed (package libamdhip64-dev)")
    calls = (Call(count=5, communicator=1),)
    steps = (Step(calls=calls, mode="graph"), Step(calls=calls, memory="fresh"))
    made = Communicator(groups=((0, 1),), origin="new")
    every_helper = Program(ranks=2, communicators=(made,), steps=steps)
    build(write_reproducer(every_helper, symptom), language, real_hip=True)
    assert_reproducer_passes()


@pytest.mark.parametrize("leaks", [False, True])
def test_a_replay_without_its_window_does_not_pass(leaks):
    step = Step(calls=(Call(count=5),), memory="window", mode="group")
    saved = SavedProgram(
        format=1, on_gpu=True, program=Program(ranks=2, steps=(step,)), leaks=leaks
    )
    Path("saved.json").write_bytes(msgspec.json.encode(saved))
    library = ("--library", rccl_double(), "--env", "DOUBLE_DECLINES_WINDOWS=1")
    in_process("check", "--replay", "saved.json", *library, "--out", "run", expect=3)
    assert set(cases(read_result("run"), "status").values()) == {"skipped"}


def test_memory_that_another_program_takes_is_no_leak(search):
    one_call = Program(ranks=1, steps=(Step(calls=(Call(count=1),)),))
    busy = {"DOUBLE_OTHERS_TAKE": 8 << 20}
    result = search(rccl_double(), "--ranks", 1, programs=[one_call], env=busy, expect=1)
    assert result["check"]["faults"] == []
    assert cases(result, "status")[CALL_LEAKS] == "not_run"
    assert "if another program uses the GPU" in cases(result, "reason")[CALL_LEAKS]


def test_unclear_growth_gets_a_warning_although_other_calls_cover_its_area(search, monkeypatch):
    async def unclear_for_broadcasts(session, program, min_seconds=0):
        reading = await find_leak(session, program, min_seconds)
        is_broadcast = program.steps[0].calls[0].collective == "broadcast"
        return dataclasses.replace(reading, is_unclear=is_broadcast)

    monkeypatch.setattr("ringcheck.check.search.find_leak", unclear_for_broadcasts)
    monkeypatch.setattr(Search, "_take_turn", lambda _, probe, program: probe(program))
    calls = (Call(count=1), Call(collective="broadcast", count=7))
    programs = [Program(ranks=1, steps=(Step(calls=(call,)),)) for call in calls]
    result = search(rccl_double(), "--ranks", 1, programs=programs, expect=1)
    assert cases(result, "status")[CALL_LEAKS] == "passed"
    [warning] = (each for each in result["findings"] if each["code"] == "unclear_growth")
    assert warning["message"].startswith("leaks_in_calls: in ")


def test_a_replay_on_a_busy_gpu_does_not_clear_a_leak():
    one_call = Program(ranks=1, steps=(Step(calls=(Call(count=1),)),))
    saved = SavedProgram(format=1, on_gpu=True, program=one_call, leaks=True)
    Path("saved.json").write_bytes(msgspec.json.encode(saved))
    replay = ("check", "--replay", "saved.json", "--library", rccl_double(), "--out", "run")
    in_process(*replay)
    in_process(*replay, "--env", f"DOUBLE_OTHERS_TAKE={8 << 20}", expect=1)
    assert set(cases(read_result("run"), "status").values()) == {"not_run"}


@pytest.mark.parametrize(
    ("fault", "origin"), [("gpu_leak_at_init", "new"), ("gpu_leak_at_end", "duplicate")]
)
def test_the_first_look_for_leaks_has_the_usual_communicators(search, fault, origin):
    aborted = Communicator(groups=((0, 1),), aborted=True)
    programs, env = [Program(ranks=2, communicators=(aborted,))], {"FAULT": fault}
    result = search(faulty_nccl(rccl_double()), "--ranks", 2, programs=programs, env=env, expect=1)
    [found] = result["check"]["faults"]
    [made] = found["program"]["communicators"]
    assert (made.get("origin", "duplicate"), made.get("aborted", False)) == (origin, False)
    assert found["summary"].endswith("it leaks 6 MiB of GPU memory per communicator")


def test_memory_that_is_freed_late_does_not_hide_a_leak(search):
    made = Communicator(groups=((0,),), origin="new")
    programs = [Program(ranks=1, communicators=(made,))]
    env = {"FAULT": "gpu_leak_at_end", "DOUBLE_FREED_LATE": 2 << 20}
    result = search(faulty_nccl(rccl_double()), "--ranks", 1, programs=programs, env=env, expect=1)
    [found] = result["check"]["faults"]
    assert found["summary"].endswith("it leaks 6 MiB of GPU memory per communicator")
