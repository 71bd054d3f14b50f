"""What the generator makes, for libraries old and new. Nothing runs."""

import dataclasses
import functools
import math
import subprocess
import sys
from itertools import islice, pairwise
from typing import get_args

import pytest

from ringcheck.check.areas import AREAS, CALL_LEAKS, COMMUNICATOR_LEAKS, HUGE_COUNTS, covered_by
from ringcheck.check.generate import Generator
from ringcheck.model.check.calls import COLLECTIVES, TYPES
from ringcheck.model.check.offer import MAX_INT
from ringcheck.model.check.program import Values
from ringcheck.programs.mpi import Mpi
from ringcheck.programs.nccl import Nccl

MAX_BYTES = 32 << 20
_NCCL = Nccl(Nccl.functions).offer(1)
OFFERS = {
    "mpi": Mpi(Mpi.functions).offer(1),
    "old mpi": Mpi([]).offer(1),
    "nccl": _NCCL,
    "nccl in one process": Nccl(Nccl.functions).offer(8),
    "nccl on an old GPU": dataclasses.replace(_NCCL, unreducible=frozenset({"f8e4m3", "f8e5m2"})),
    "old nccl": Nccl(["ncclAllReduce", "ncclAllGather", "ncclReduceScatter"]).offer(1),
}
either = pytest.mark.parametrize("library", ["mpi", "nccl"])


@functools.cache
def generated(library, ranks=5, max_bytes=MAX_BYTES, seed=1, programs=600):
    return list(islice(Generator(OFFERS[library], ranks, max_bytes, seed).programs(), programs))


def sites(*arguments, **options):
    return [site for program, _ in generated(*arguments, **options) for site in program.sites()]


def calls(*arguments, **options):
    return [site.call for site in sites(*arguments, **options)]


@pytest.mark.parametrize("library", OFFERS)
@pytest.mark.parametrize(
    ("ranks", "max_bytes"), [(1, MAX_BYTES), (2, 1), (7, 4096), (100, 8 << 30)]
)
def test_every_program_is_allowed(library, ranks, max_bytes):
    for program, _ in generated(library, ranks, max_bytes, programs=50):
        assert OFFERS[library].objection(program) is None, program


@pytest.mark.parametrize("library", OFFERS)
def test_every_area_turns_up_unless_the_library_lacks_it(library):
    covered = {area for site in sites(library, programs=80) for area in covered_by(site)}
    elsewhere = {CALL_LEAKS, COMMUNICATOR_LEAKS, HUGE_COUNTS}
    assert set(AREAS) - covered - elsewhere == OFFERS[library].lacks.keys()


@either
def test_the_seed_decides_all(library):
    first = generated(library, programs=20)
    assert first == generated(library)[:20]
    assert not {*first} & {*generated(library, seed=2, programs=20)}


def test_the_seed_decides_all_in_another_process_too():
    code = f"import runpy; print(runpy.run_path({__file__!r})['generated']('nccl', programs=20))"
    env = {"PYTHONHASHSEED": "1"}  # by which sets of strings are ordered
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed == f"{generated('nccl', programs=20)}\n"


@either
def test_every_kind_of_count_turns_up(library):
    counts = {call.count for call in calls(library)}
    assert counts >= {0, 1}
    assert counts >= {(1 << power) + near for power in range(1, 17) for near in (-1, 0, 1)}
    assert {count.bit_length() for count in counts} >= set(range(23))
    large = [count for count in counts if count > 1000]
    primes = [n for n in large if all(n % d for d in range(2, math.isqrt(n) + 1))]
    assert len(primes) > len(large) / 5  # chance would give half as many
    assert {count % 5 for count in large} == set(range(5))


@either
def test_no_step_is_larger_than_asked_but_for_one_element_for_each_rank(library):
    sizes = [program.largest_step_bytes for program, _ in generated(library)]
    assert MAX_BYTES // 2 < max(sizes) <= MAX_BYTES + 5 * 8


@pytest.mark.parametrize("library", ["mpi", "old mpi", "nccl"])
def test_counts_pass_an_int_only_on_request(library):
    assert max(site.elements for site in sites(library, programs=80)) <= MAX_INT
    huge = [site for site in sites(library, 2, 3 << 30, programs=20) if site.elements > MAX_INT]
    assert huge
    assert all(site.bytes <= (3 << 30) + 2 for site in huge)


@either
def test_every_collective_has_every_root_and_placement(library):
    offer, made = OFFERS[library], calls(library)
    rooted = [name for name in offer.collectives if COLLECTIVES[name].has_root]
    assert {(c.collective, c.root) for c in made} >= {(n, r) for n in rooted for r in range(5)}
    assert {call.collective for call in made if call.in_place} == offer.in_place
    assert {call.collective for call in made if not call.in_place} == set(offer.collectives)


@either
def test_every_type_meets_every_operation(library):
    offer = OFFERS[library]
    reductions = [call for call in calls(library) if COLLECTIVES[call.collective].reduces]
    seen = {(call.op, call.dtype) for call in reductions}
    assert seen == {(op, dtype) for op, dtypes in offer.reductions(5).items() for dtype in dtypes}
    assert {call.values for call in reductions} == set(get_args(Values))
    assert {call.dtype for call in calls(library)} == set(offer.dtypes)


@either
def test_input_and_output_are_misaligned_independently(library):
    single_bytes = [call for call in calls(library) if TYPES[call.dtype].size == 1]
    pairs = {(call.input_offset % 4, call.output_offset % 4) for call in single_bytes}
    assert len(pairs) == 4 * 4


@either
def test_every_mode_memory_and_stream_turns_up(library):
    offer, made = OFFERS[library], sites(library)
    ways = {(mode, memory) for mode in offer.modes for memory in offer.memories}
    allowed = {(mode, memory) for mode, memory in ways if mode != "graph" or memory == "reused"}
    assert {(site.step.mode, site.step.memory) for site in made} == allowed
    assert {site.call.stream for site in made} == set(range(offer.streams))


@either
def test_splits_have_every_size_and_communicators_come_in_every_way(library):
    offer = OFFERS[library]
    # Costly communicators last long, so many short searches make more of them than one long one.
    searches = [sites(library), *(sites(library, seed=seed, programs=50) for seed in range(6))]
    made = {site.communicator for search in searches for site in search} - {None}
    splits = [each for each in made if each.origin == "split"]
    assert {len(group) for split in splits for group in split.groups} == {1, 2, 3, 4, 5}
    assert {each.origin for each in made} == set(offer.origins)
    assert {each.origin for each in made if each.is_reordered} == {"split", "new"}
    assert {each.aborted for each in made} == {False, offer.aborts}


@either
def test_communicators_are_kept_only_for_a_program_that_has_them(library):
    for (program, keeps), (following, _) in pairwise(generated(library)):
        assert not keeps or program.communicators == following.communicators
    assert sum(not keeps for _, keeps in generated(library)) > 1
