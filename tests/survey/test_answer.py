from pathlib import Path

import pytest
from msgspec.structs import replace

from ringcheck.host.limits.shared_memory import SharedMemory
from ringcheck.survey.answer import decode_answer, encode_answer
from ringcheck.survey.compare import Group, find_differences
from ringcheck.survey.facts import gather_facts


@pytest.fixture
def facts(tree):
    tree.port(0)
    return gather_facts("-", Path("/gone\udcff/libnccl.so"))


@pytest.mark.parametrize("tag", ["", "0: ", "[0] ", "[1,0]<stdout>:", "[prterun-h@1,0]<stdout>: "])
def test_an_answer_survives_a_launchers_tags_also_within_a_line(facts, tag):
    assert "is not there" in facts.problems[-1]
    lines = [tag + line for line in encode_answer(facts).splitlines()]
    lines[3] = lines[3][:-20] + tag + lines[3][-20:]
    assert decode_answer("Welcome!\n" + "\n".join(lines)) == facts


def test_a_broken_answer_is_none(facts):
    lines = encode_answer(facts).splitlines()
    for broken in ([], lines[:4], lines[:3] + lines[4:], [*lines[:3], "é warning", *lines[3:]]):
        assert decode_answer("\n".join(broken)) is None


def test_hosts_are_compared_with_the_most_common(facts):
    def host(shm=500 << 30, **settings):
        return replace(facts, shared_memory=SharedMemory(total_bytes=shm), settings=settings)

    hosts = {"a": host(64 << 20, NCCL_A="1"), "b": host(NCCL_A="2"), "c": host(503 << 30)}
    shm, variable = find_differences(hosts)
    assert (shm.usual, shm.others) == (Group("500 GiB", ("b", "c")), (Group("64 MiB", ("a",)),))
    assert variable.usual is None
    assert [group.value for group in variable.others] == ["1", "2", "absent"]
