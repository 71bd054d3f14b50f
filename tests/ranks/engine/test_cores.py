"""A rank moves to the core of another launch, but not where that could hide a difference."""

import os

import pytest

from ringcheck.ranks.engine import cores
from ringcheck.ranks.engine.cores import move_to, present_core

ALLOWED = os.sched_getaffinity(0)

pytestmark = pytest.mark.skipif(len(ALLOWED) < 2, reason="one core leaves nowhere to move")


@pytest.fixture
def bindings(monkeypatch):
    """Lists the cores that this thread may use, after each change."""
    made, bind = [], os.sched_setaffinity

    def note(thread, cpus):
        bind(thread, cpus)
        made.append(os.sched_getaffinity(0))

    monkeypatch.setattr(os, "sched_setaffinity", note)
    monkeypatch.setattr(cores, "_numa_node", lambda _: 0)
    yield made
    bind(0, ALLOWED)


def core_seen_on(cpu, monkeypatch):
    monkeypatch.setattr(cores, "_present_cpu", lambda: cpu)
    return present_core()


def test_a_thread_moves_and_is_not_left_bound(bindings, monkeypatch):
    there = core_seen_on(max(ALLOWED), monkeypatch)
    core_seen_on(min(ALLOWED), monkeypatch)
    move_to(there)
    assert bindings == [{there.cpu}, ALLOWED]


def test_a_launch_that_is_bound_otherwise_is_not_followed(bindings, monkeypatch):
    os.sched_setaffinity(0, {max(ALLOWED)})
    there = present_core()
    assert there.cpu == max(ALLOWED)
    os.sched_setaffinity(0, ALLOWED)
    bindings.clear()
    core_seen_on(min(ALLOWED), monkeypatch)
    move_to(there)
    assert bindings == []


def test_a_thread_stays_beside_its_memory(bindings, monkeypatch):
    monkeypatch.setattr(cores, "_numa_node", lambda cpu: cpu)
    there = core_seen_on(max(ALLOWED), monkeypatch)
    core_seen_on(min(ALLOWED), monkeypatch)
    move_to(there)
    assert bindings == []
