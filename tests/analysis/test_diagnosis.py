from pathlib import Path

import pytest

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.explain.diagnose import diagnose
from ringcheck.model.explain.lines import Block
from support.logs import codes, debug, diagnosed, explain, table, warning

PEER_LOST = warning("socketProgress: Connection closed by remote peer node2<41240>")
COMPLETION = "NET/IB: Got completion from peer 10.0.0.2<1> with status={} opcode=0 len=0"
EXAMPLES = [
    ("duplicate_gpu", warning("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 60")),
    ("duplicate_gpu", warning("Multiple Ranks are using the same GPU/Partition.")),
    ("too_few_gpus", warning("Cuda failure 'invalid device ordinal'")),
    ("no_gpu", warning("Cuda failure 'no CUDA-capable device is detected'")),
    ("wrong_architecture", warning("HIP failure 'invalid device function'")),
    ("missing_library", "./a: error while loading shared libraries: libnccl.so.2: cannot open"),
    ("mixed_libraries", warning("Mismatched NCCL version detected : rank 1 version 22809")),
    ("no_interface", warning("Bootstrap : no socket interface found")),
    ("no_network", warning("Error: network Fabric not found.")),
    ("no_network", warning("Failed to initialize any NET plugin")),
    ("no_algorithm", warning("Error : no algorithm/protocol available")),
    ("no_algorithm", warning("No algorithm/protocol available for function AllGather")),
    ("bad_setting", warning('Unrecognized element token "rng" when parsing "rng"')),
    ("shm_too_small", warning("Call to posix_fallocate failed : No space left on device")),
    ("shm_too_small", warning("Error: failed to extend /dev/shm/nccl-x to 9637892 bytes")),
    ("nvls_failed", warning("Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2")),
    ("nvls_failed", "h:1:1 [0] transport/nvls.cc:158 NCCL WARN Cuda failure 1 'invalid argument'"),
    ("ib_no_connectivity", warning(COMPLETION.format(12))),
    ("ib_no_connectivity", warning(COMPLETION.format("IBV_WC_RETRY_EXC_ERR(12)"))),
    ("ib_completion_error", warning(COMPLETION.format("IBV_WC_LOC_PROT_ERR(4)"))),
    ("ib_setup_failed", warning("Call to ibv_reg_mr failed with error Cannot allocate memory")),
    ("ipc_failed", warning("hipIpcGetMemHandle failed : invalid argument")),
    ("graph_fallback", debug("Could not find a path for pattern 4, falling back to simple order")),
    ("net_not_found", warning("Could not find NET with id 0")),
    ("invalid_graph", warning("XML Import Channel : dev 255 not found.")),
    ("invalid_xml", warning("XML Parse : Unexpected EOF")),
    ("missing_topology_file", debug("Could not open XML topology file t.xml : No such file")),
    ("out_of_memory", warning("Cuda failure 'out of memory'")),
    ("size_mismatch", warning("Message truncated : received 8 bytes instead of 4")),
    ("gpu_fault", "Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x7f"),
    ("too_few_slots", "There are not enough slots available in the system to satisfy the 4"),
    ("gpu_call_failed", warning("Cuda failure 802 'system not yet initialized'")),
    ("rank_died", "prterun noticed that process rank 3 with PID 9 on node a exited on signal 11"),
    ("rank_died", "srun: error: node2: task 5: Segmentation fault"),
    ("time_limit", "slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2026 DUE TO TIME LIMIT ***"),
    ("connect_failed", warning("socketStartConnect: Connect to 10.0.0.2<1> failed")),
    ("connect_failed", warning("Connect to 10.0.0.2<1> failed : Connection refused")),
    ("connect_failed", warning("ncclOsSocketPollConnect to 10.0.0.2<1> failed with error 5")),
    ("peer_lost", PEER_LOST),
    ("collective_timeout", "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL"),
    ("call_failed", "DistBackendError: NCCL error in: Utils.hpp:317, internal error, NCCL"),
    ("call_failed", "RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO)"),
    ("call_failed", "RuntimeError: NCCL Error 2: unhandled system error"),
    ("call_failed", "NCCL operation ncclCommInitRank(&comm, 2, id, 0) failed: invalid usage"),
    ("program_failed", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"),
    ("program_failed", "job.sh: line 3: 71 Segmentation fault      (core dumped) ./train"),
    ("program_failed", "slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2026-01-02T03:04:05 ***"),
    ("program_failed", "srun: error: node1: task 0: Exited with exit code 1"),
    ("memory_corrupted", "free(): invalid pointer"),
    ("launch_failed", "bash: ./all_reduce_perf: No such file or directory"),
    ("no_iommu_passthrough", warning('Missing "iommu=pt" from kernel command line')),
    ("numa_balancing", warning("NUMA auto balancing enabled which can lead to variability")),
    ("no_fine_grain", warning('Missing "HSA_FORCE_FINE_GRAIN_PCIE=1" from environment')),
]


def found_in(*texts, **options):
    paths = [Path(f"rank{number}.log") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return diagnose(paths, **options)


def brief(findings):
    return [(finding.code, finding.severity) for finding in findings]


@pytest.mark.parametrize(("code", "line"), EXAMPLES)
def test_each_message_gives_its_code_and_no_other(code, line):
    (finding,) = found_in(f"before\n{line.strip()}\nafter\n")
    assert (finding.code, finding.evidence.line, finding.evidence.text) == (code, 2, line.strip())


def test_a_debug_log_that_ends_in_a_failure_does_not_pass():
    for code, line in EXAMPLES:
        if code in ("call_failed", "program_failed"):
            assert explain(debug("Using network IB") + line).verdict == "failed"


def test_the_cause_in_one_ranks_log_comes_before_the_symptom_in_anothers():
    cause, symptom = found_in(PEER_LOST, warning(COMPLETION.format(12)))
    assert (cause.code, cause.evidence.path) == ("ib_no_connectivity", "rank1.log")
    assert symptom.code == "peer_lost"


def test_a_kernel_that_the_library_never_had_is_not_put_down_to_the_build():
    lacking = warning("ncclSymkGetKernelIndex: unknown red op 4 for id 0")
    launch = warning("Cuda failure 'invalid device function'")
    assert brief(found_in(lacking + launch)) == [("internal_check", "error")]


def test_only_the_first_completion_status_is_the_cause():
    for first, later in (4, 12), (12, 5):
        findings = found_in(warning(COMPLETION.format(first)) + warning(COMPLETION.format(later)))
        assert f"status {first}" in findings[0].message


def test_a_fallback_is_the_cause_once_it_has_led_to_a_failure():
    text = dict(EXAMPLES)["graph_fallback"] + dict(EXAMPLES)["net_not_found"]
    assert brief(found_in(text)) == [("graph_fallback", "error"), ("net_not_found", "error")]


def test_an_unknown_warning_leads_only_where_it_may_be_the_cause():
    unknown = warning("flux capacitor 1 drained") + warning("flux capacitor 2 drained")
    assert brief(found_in(unknown)) == [("library_warning", "warning")]
    assert brief(found_in(unknown + PEER_LOST))[0] == ("library_warning", "error")
    assert brief(found_in(PEER_LOST + unknown))[0] == ("peer_lost", "error")


def test_what_a_passing_run_survived_is_a_warning():
    assert brief(found_in(PEER_LOST, passed=True)) == [("peer_lost", "warning")]
    assert explain(table() + PEER_LOST).verdict == "passed"
    assert codes(explain(table() + dict(EXAMPLES)["no_algorithm"]), "error") == ["no_algorithm"]


def test_the_kernels_reason_comes_before_what_the_program_made_of_it():
    xid = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"
    first, second = diagnosed("WARN nvmlDeviceGetHandleByIndex(3) failed: Unknown Error\n", xid)
    assert (first.path, first.finding.code) == ("1.log", "gpu_fault")
    assert second.finding.code == "gpu_query_failed"
    both = diagnosed("[rank2]: CUDA error: unspecified launch failure\n", xid)
    assert [(each.path, each.finding.code) for each in both] == [
        ("1.log", "gpu_fault"),
        ("0.log", "gpu_fault"),
    ]


def test_a_death_comes_before_the_retries_that_went_unanswered():
    findings = found_in(warning(COMPLETION.format(12)) + "srun: error: n2: task 5: Killed\n")
    assert [finding.code for finding in findings] == ["rank_died", "ib_no_connectivity"]


def test_a_clue_counts_only_for_the_failure_that_would_come_first():
    clue = debug("NET/Socket : Using [0]eth0:10.0.0.1<0> [1]docker0:172.17.0.1<0>")
    refused = warning("Connect to 172.17.0.1<1> failed : Connection refused")
    assert diagnosed(clue) == []
    first = diagnosed(clue, refused)[0]
    assert (first.finding.code, first.inferred) == ("wrong_interface", True)
    assert brief(found_in(clue + refused, passed=True)) == [("connect_failed", "warning")]
    told = [each.finding.code for each in diagnosed(clue + refused, "RAISES KeyError: 1\n")]
    assert told == ["exception", "connect_failed"]


def test_a_clue_explains_what_another_reader_found():
    (first,) = diagnosed("ACSCtl: SrcValid+ ReqRedir+\n", beside=["truncated"])
    assert (first.finding.code, first.finding.severity) == ("pcie_blocked", "error")


def test_a_device_that_was_left_out_explains_hosts_that_differ():
    left_out = "WARN NET/IB : Unable to open device mlx5_3\n"
    assert diagnosed(left_out)[0].finding.severity == "note"
    assert diagnosed(left_out, beside=["ranks_differ"])[0].finding.severity == "error"


def test_each_printer_keeps_one_line_however_often_another_repeats():
    lines = [f"[rank0]: 03:04:{n % 60:02}.{n} CUDA out of memory\n" for n in range(5000)]
    (found,) = diagnosed("".join(lines) + "[rank7]: CUDA out of memory\n")
    assert [hit.number for _, hit in found.lines] == [1, 5001]


def test_absorbing_files_is_like_feeding_them():
    texts = [line + "\n" for _, line in EXAMPLES]
    joined = Diagnosis()
    for number, text in enumerate(texts):
        alone = Diagnosis()
        alone.feed_block(f"{number}.log", Block(1, text))
        joined.absorb(alone)
    assert joined.findings() == [each.finding for each in diagnosed(*texts)]


def test_a_missing_log_hides_nothing():
    Path("a.log").write_text(PEER_LOST)
    findings = diagnose([Path("gone.log"), Path("a.log")])
    assert [(f.code, f.evidence.path) for f in findings] == [
        ("peer_lost", "a.log"),
        ("unreadable_file", "gone.log"),
    ]


def test_a_dip_is_named_with_its_row():
    (finding,) = explain(table(times=(100.0, 800.0, 400.0))).findings
    assert finding.message == "all_reduce: the bandwidth at 4 MiB is 50% below that at 1 MiB"
    assert (finding.severity, finding.evidence.line) == ("warning", 9)


def test_one_slow_placement_or_a_plateau_is_no_dip():
    assert explain(table().replace("200.00", "900.00", 1)).findings == ()
    assert explain(table(times=(100.0, 420.0, 1700.0))).findings == ()


def test_a_line_that_fails_a_table_and_matches_a_rule_is_told_once():
    cut = table().partition("# Out of bounds")[0]
    file = explain(cut + "srun: error: node1: task 0: Exited with exit code 1\n")
    assert (file.benchmarks[0].verdict, codes(file)) == ("failed", ["program_failed"])
