"""A list of calls does the same in the native loop as through ctypes."""

import ctypes
import platform
import subprocess
import time
from pathlib import Path

import pytest

from ringcheck.ranks.engine import calls, native_loop
from ringcheck.ranks.engine.calls import CallList, CFunction, Clock
from support.build import compiled
from support.needs import program

BUSY = 600
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the loop is for x86-64")


@pytest.fixture(params=[pytest.param("native", marks=on_x86), "ctypes"])
def library(request, monkeypatch):
    if request.param == "ctypes":
        monkeypatch.setattr(calls, "native_loop", lambda: None)
    else:
        assert native_loop.native_loop()
    source = Path(__file__).with_name("callees.cpp")
    return ctypes.CDLL(compiled("libcallees.so", [source], "-shared", "-fPIC"))


def test_twelve_arguments_arrive_whole_on_an_aligned_stack(library):
    got, values = (ctypes.c_int64 * 11)(), [-1, 1 << 62, *range(3, 12)]
    keep = CFunction.of(library.keep, RuntimeError)
    CallList([keep(ctypes.addressof(got), *values)]).run()
    assert list(got) == values


@pytest.mark.parametrize("status", [3, -7])
def test_the_first_error_ends_the_list(library, status):
    made = ctypes.c_int()
    count = CFunction.of(library.count, RuntimeError)
    ignored = CFunction.of(library.count, None)(ctypes.addressof(made), 9)
    listed = [ignored, *(count(ctypes.addressof(made), each) for each in (0, status, 0))]
    with pytest.raises(RuntimeError) as raised:
        CallList(listed).run()
    assert (raised.value.args, made.value) == (("count", status), 3)


@pytest.mark.parametrize(("polls", "pauses"), [(0, 0), (255, 0), (256, 1), (1000, 3)])
def test_a_busy_function_is_called_until_it_is_done(library, polls, pauses):
    left, made, paused = ctypes.c_int(polls), ctypes.c_int(), []
    once = CFunction.of(library.count, RuntimeError)(ctypes.addressof(made), 0)
    poll = CFunction.of(library.count_down, RuntimeError, BUSY)(ctypes.addressof(left), BUSY)
    CallList([once, poll, once]).run(lambda: paused.append(left.value))
    assert (left.value, made.value, len(paused)) == (-1, 2, pauses)


def test_the_clock_is_read_between_the_calls(library):
    clock, sleep = Clock(2), CFunction.of(ctypes.CDLL(None).usleep, RuntimeError)
    began = time.monotonic()
    CallList([sleep(20_000), clock.read(0), sleep(10_000), clock.read(1)]).run()
    assert 0.01 <= clock.intervals()[0] <= time.monotonic() - began - 0.02
    CallList([]).run()


@on_x86
def test_the_bytes_are_those_of_the_listing():
    lines = native_loop.X86_64_LISTING.strip().splitlines()
    source = "\n".join([".intel_syntax noprefix", *(line.split(None, 1)[1] for line in lines), ""])
    subprocess.run([program("as", "binutils"), "-o", "loop.o"], input=source.encode(), check=True)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", "loop.o", "loop.bin"], check=True)
    assert Path("loop.bin").read_bytes() == native_loop.machine_code(native_loop.X86_64_LISTING)
