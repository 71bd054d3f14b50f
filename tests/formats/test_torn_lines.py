"""Healthy output whose lines were written into each other."""

import random
import re

import pytest

from support.logs import codes, debug, explain, table, table_parts

HOSTS = ("gpu-node1", "gpu-node2")


def lines_of(rank, host):
    comm = f"ncclCommInitRank comm 0x1 rank {rank} nranks 4 cudaDev 0 busId 1 commId 0xab - Init"
    return debug(
        "Using network IB",
        f"{comm} START",
        *(f"Channel {n:02}/0 : 0[0] -> 1[1] [send] via NET/IB/0/GDRDMA" for n in range(4)),
        "4 coll channels, 0 nvls channels, 4 p2p channels",
        f"{comm} COMPLETE",
        origin=f"{host}:{70 + rank}:{80 + rank} [0]",
    ).splitlines(keepends=True)


RANKS = [lines_of(rank, HOSTS[rank // 2]) for rank in range(4)]
LINES = [line for same_step in zip(*RANKS, strict=True) for line in same_step]


def shown(text):
    file = explain(text)
    log = file.debug_log
    return (
        set(log.hosts),
        log.network,
        [(t.name, t.gpu_direct) for t in log.transports],
        codes(file),
    )


HEALTHY = set(HOSTS), "IB", [("NET/IB", True)], []


@pytest.mark.parametrize("torn", [1, 5, 9, 29], ids=["network", "start", "transport", "complete"])
def test_a_line_may_land_anywhere_in_another(torn):
    first, second = LINES[torn : torn + 2]
    for at in range(len(first)):
        lines = [*LINES[:torn], first[:at], second, first[at:], *LINES[torn + 2 :]]
        assert shown("".join(lines)) == HEALTHY, first[:at] + second


def test_buffers_that_are_flushed_in_turns():
    for seed in range(60):
        rng = random.Random(seed)
        cuts = [rng.randrange(len("".join(lines[:2])), len("".join(lines))) for lines in RANKS[:2]]
        (a, b, *others), (i, j) = map("".join, RANKS), cuts
        text = "".join([a[:i], b[:j], *others, a[i:], b[j:]])
        assert shown(text) == HEALTHY, text


def test_hosts_with_like_names_and_pids_stay_apart():
    hosts = ("node1", "gpu-node1", "node11", "worker-1")
    text = "".join(line for host in hosts for line in lines_of(0, host))
    late = debug("cudaDriverVersion 12040", origin="worker-2:70:80 [0]")
    assert explain(text + late).debug_log.hosts == (*hosts, "worker-2")


def test_a_rank_that_stopped_early_is_named_in_a_torn_log_too():
    lines = [line for line in LINES if line not in RANKS[3][3:]]
    lines[0] = lines[0].rstrip()
    finding = explain("".join(lines)).findings[0]
    assert (finding.code, finding.ranks) == ("init_unfinished", (3,))


def test_a_host_glued_to_a_cell_still_finishes():
    head, rows, foot = table_parts(host="gpu-node1", ranks=4)
    rows[0].insert(1, LINES[-1])
    text = "".join(LINES[:-1]) + "\n".join([*head, *map("".join, rows), *foot]) + "\n"
    assert shown(text) == HEALTHY


@pytest.mark.parametrize("host", ["node1", "38dcf"])
def test_a_table_may_go_on_in_the_middle_of_a_debug_line(host):
    head, rows, foot = table_parts(host=host)
    line = debug("AllReduce: 1024 Bytes -> Algo RING proto LL", origin=f"{host}:71:75 [1]")
    pieces = [
        *(f"{each}\n" for each in head),
        *(p for row in rows for p in (*row[:2], row[2] + "\n")),
    ]
    pieces += [f"{each}\n" for each in foot]
    clean = explain(table(host=host)).benchmarks
    for cut in (line.index("1024") + 2, len(line) - 1):
        for at in range(len(head) - 1, len(pieces)):
            later = re.sub("\n", "\n" + line[cut:], "".join(pieces[at:]), count=1)
            text = "".join(pieces[:at]) + line[:cut] + later
            assert explain(text).benchmarks == clean, text


def test_a_piece_of_a_host_is_no_cell():
    head, rows, foot = table_parts(host="38dcf")
    line = debug("Connected all rings", origin="38dcf:71:75 [1]")
    for at in range(1, len(line)):
        torn = (line + line[:at] + line + line[at:]).join
        text = "\n".join([*head, *map(torn, rows), *foot]) + "\n"
        assert explain(text).benchmarks == explain(table(host="38dcf")).benchmarks, text
