import pytest

from ringcheck.formats import stream
from ringcheck.formats.communicators import MAX_COMMUNICATORS
from ringcheck.model.bench.benchmarks import Choice
from support.logs import codes, debug, explain, recorded, warning

SEARCH = (
    "Pattern {}, crossNic 0, nChannels {}, bw 20.000000/12.000000, type NVL/PIX, sameChannels 0"
)
COMM = "ncclCommInitRank comm 0x1 rank {} nranks {} cudaDev 0 busId 1a commId {} - Init {}"


@pytest.mark.parametrize(
    ("name", "searched", "final", "ring", "hosts"),
    [
        ("nccl2.28_four_hosts/native.log", 1, 2, (0, 1, 2, 3), 4),
        ("nccl2.28_four_hosts/min16.log", 1, 16, (0, 1, 2, 3), 4),
        ("nccl2.30_one_host/search.log", 32, 64, (0, 1, 2, 3), 1),
        ("nccl2.30_one_host/custom.log", 1, 2, (0, 2, 1, 3), 1),
        ("nccl2.30_one_host/max4.log", 32, 4, (0, 1, 2, 3), 1),
    ],
)
def test_recorded_communicators(name, searched, final, ring, hosts):
    (found,) = explain(recorded(name)).communicators
    assert (found.ranks, found.host_count, found.fallback) == (4, hosts, False)
    assert (found.ring_channels, found.coll_channels, len(found.rings)) == (searched, final, final)
    assert (found.first_ring, found.rings_cut, found.unfinished_ranks) == (ring, False, ())


def test_recorded_facts():
    file = explain(recorded("nccl2.30_one_host/custom.log"))
    log, (found,) = file.debug_log, file.communicators
    assert (log.library, log.version, log.hosts) == ("nccl", "2.30.7", ("vm",))
    assert log.variables["NCCL_MULTI_RANK_GPU_ENABLE"] == "1"
    assert [(each.name, each.gpu_direct) for each in log.transports] == [("P2P/CUMEM", None)]
    assert (found.ring_search.bandwidth_intra, found.tree_search.bandwidth_inter) == (60, 3)
    assert (found.tree_search.path_inter, found.graphs_loaded) == ("PIX", (0, 1))
    assert explain(recorded("perf/tagged.log")).debug_log.choices[::4] == (
        Choice("all_reduce", 4096, "RING", "LL", 1),
        Choice("all_reduce", 65536, "RING", "SIMPLE", 2),
        Choice("all_reduce", 1 << 20, "RING", "SIMPLE", 2),
    )


@pytest.mark.parametrize(
    "name", ["perf/tagged.log", "nccl2.28_four_hosts/invalid.log", "ras_stalled.txt"]
)
def test_where_blocks_end_changes_nothing(name, monkeypatch):
    whole = explain(recorded(name))
    for size in (64, 333, 4096):
        monkeypatch.setattr(stream, "_BLOCK_BYTES", size)
        assert explain(recorded(name)) == whole


def test_threads_that_interleave_keep_their_own_communicators():
    def steps(id, ranks, channels):
        start, end = (COMM.format(0, ranks, id, phase) for phase in ("START", "COMPLETE"))
        return [start, SEARCH.format(4, channels), SEARCH.format(3, 1), SEARCH.format(3, 0), end]

    text = "".join(
        debug(first, origin="a:1:2 [0]") + debug(second, origin="a:1:3 [0]")
        for first, second in zip(steps("0xa", 8, 6), steps("0xb", 2, 12), strict=True)
    )
    found = explain(text).communicators
    assert [(c.ranks, c.ring_channels, c.tree_channels) for c in found] == [(8, 6, 1), (2, 12, 1)]


def test_old_logs_without_ids_are_grouped_by_rank():
    text = "".join(
        debug(f"comm 0x1 rank {rank} nranks 2 cudaDev 0 - Init COMPLETE", origin=f"h{rank}:1:1 [0]")
        for rank in (0, 0, 1, 1)
    )
    assert [each.hosts for each in explain(text).communicators] == [("h0", "h1")] * 2


@pytest.mark.parametrize(
    "line",
    [
        "8 coll channels, 16 p2p channels, 2 p2p channels per peer",
        "8 coll channels, 4 collnet channels, 0 nvls channels, 16 p2p channels, 2 p2p channels per peer",  # noqa: E501
        "comm:0x2b, nRanks:2, nNodes:1, coll channels:8 collnet channels:4, nvls channels:0, "
        "p2p channels:16, p2p channels per peer:2",
    ],
)
def test_final_channels_in_each_wording(line):
    (found,) = explain(debug(line)).communicators
    assert (found.coll_channels, found.p2p_channels, found.ring_channels) == (8, 16, None)


def test_a_shortened_ring_is_marked_and_loses_its_broken_number():
    text = debug("Channel 00/02 : 0 10 11 1...", COMM.format(0, 16, "0xa", "COMPLETE"))
    (found,) = explain(text).communicators
    assert (found.first_ring, found.rings_cut) == ((0, 10, 11), True)


@pytest.mark.parametrize("level", [debug, warning])
def test_any_ranks_fallback_counts_at_either_level(level):
    other = "node2:1:1 [0]"
    file = explain(
        debug(COMM.format(0, 2, "0xa", "COMPLETE"))
        + level("Could not find a path for pattern 4, falling back to simple order", origin=other)
        + debug(COMM.format(1, 2, "0xa", "COMPLETE"), origin=other)
    )
    assert [each.fallback for each in file.communicators] == [True]
    assert (codes(file), file.verdict) == (["graph_fallback"], "passed")


def test_transports_choices_and_variables_across_versions():
    file = explain(
        "RCCL version : 2.22.3-HEAD:7d8d67c\n"
        + debug(
            "Channel 00/0 : 0[c000] -> 8[c000] [send] via NET/IB/3/GDRDMA comm 0x1 nRanks 16",
            "Ring 00 : 3 -> 0 [receive] via NET/IB/0",
            "Channel 00 : 0[1a] -> 1[1b] via direct shared memory",
            "1024 Bytes -> Algo 0 proto 1 time 9.5",
            "AllGather [Symmetric]: 64 Bytes -> Kernel AllGather_LL nchannels 2 nthreads 512",
            "NCCL_ALGO set by environment to ring,tree",
            "NCCL_PLUGIN_TOKEN set by environment to hunter2",
        )
    )
    log = file.debug_log
    assert (file.kind, log.library, log.version) == ("debug-log", "rccl", "2.22.3")
    assert [(each.name, each.gpu_direct) for each in log.transports] == [
        ("NET/IB", True),
        ("NET/IB", False),
        ("SHM", None),
    ]
    assert log.choices == (
        Choice(None, 1024, "TREE", "LL128", None),
        Choice("all_gather", 64, "AllGather_LL", None, 2),
    )
    assert log.variables == {"NCCL_ALGO": "ring,tree"}
    assert codes(file, "note") == ["no_gpudirect"]


def test_a_rank_that_never_finished_initialising_is_named():
    file = explain(debug(COMM.format(3, 4, "0xa", "START")))
    assert codes(file) == ["init_unfinished", "nothing_tested"]
    assert (file.findings[0].ranks, file.verdict) == ((3,), "no_verdict")


def test_communicators_past_the_limit_are_said_to_be_left_out():
    lines = (COMM.format(0, 1, hex(n), "COMPLETE") for n in range(MAX_COMMUNICATORS + 5))
    file = explain(debug(*lines))
    assert len(file.communicators) == MAX_COMMUNICATORS
    assert [(f.code, f.evidence.line) for f in file.findings] == [
        ("not_all_listed", MAX_COMMUNICATORS + 1)
    ]


def test_a_listed_communicator_gets_the_ranks_that_come_after_the_limit(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 4096)
    others = [COMM.format(0, 1, hex(n), "COMPLETE") for n in range(1, 2 * MAX_COMMUNICATORS)]
    late = COMM.format(1, 2, "0x0", "START")
    file = explain(debug(COMM.format(0, 2, "0x0", "COMPLETE"), *others, late))
    assert file.communicators[0].unfinished_ranks == (1,)
