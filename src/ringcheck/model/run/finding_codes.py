"""Every code that a finding can have. The tables of docs/findings.md are checked against this."""

from functools import partial
from typing import Literal, NamedTuple, get_args

Severity = Literal["error", "warning", "note"]  # the worst first

NOTHING_TESTED = "nothing_tested"  # denies a run its pass without failing it


class Code(NamedTuple):
    """The usual severity and advice. Code that knows more of the cause may give others."""

    severity: Severity
    meaning: str
    advice: str | None = None


_error, _warning, _note = (partial(Code, severity) for severity in get_args(Severity))

CODES = {
    "wrong_values": _error("A collective gave a wrong result."),
    "stray_write": _error("A call changed its input, or memory outside its output."),
    "broken_barrier": _error("A rank left a barrier before all had entered it."),
    "leak": _error("Repeated calls use up memory, descriptors or threads."),
    "too_many_faults": _error(
        "`check` ended early, since it had found as many faults as it lists.",
        "fix some of them, then search again",
    ),
    "truncated": _error("Rows, the footer or the end of a status report are missing."),
    "usage_text": _error(
        "A `*_perf` binary printed its usage and ran nothing.",
        "compare the flags with its --help, since this build does not know one of them",
    ),
    "other_work": _error("A `*_perf` binary ran another type or operation than was asked for."),
    "missing_binary": _error("A `*_perf` binary is not there."),
    "below_floor": _error("A benchmark is below its floor."),
    "slow_fleet": _error(
        "The typical host is below its floor.",
        "look at what the hosts share: the library, its settings and the fabric",
    ),
    "wrong_library": _error(
        "Another file served a call, or yours has other contents on some host."
    ),
    "library_unused": _error(
        "No call went to your build, or none of one rank did, or a rank's proof was lost.",
        "run tests that call it, in programs that link to it dynamically and keep their LD_* "
        "variables",
    ),
    "missing_library": _error("The build cannot be loaded."),
    "wrong_architecture": _error("The build has no code for this GPU."),
    "mixed_libraries": _error(
        "Ranks or programs use different builds. A warning if they ran anyway."
    ),
    "launch_failed": _error("Ranks never started."),
    "ssh_failed": _error("ssh cannot reach a host, or log in to it."),
    "no_pmi": _error("The launcher and the MPI share no process interface."),
    "rendezvous_failed": _error("Ranks did not meet at PyTorch's rendezvous."),
    "port_in_use": _error("Another process holds a port that the job needs."),
    "unknown_host": _error("The name or address at which ranks meet cannot be resolved."),
    "separate_jobs": _error("A launcher started several jobs in place of one."),
    "missing_ranks": _error("Fewer ranks took part than were asked for."),
    "missing_hosts": _error(
        "Fewer hosts took part than were asked for.",
        "look for two names of one host, and for placement in --launcher-args",
    ),
    "duplicate_gpu": _error("Several ranks are on one GPU."),
    "too_few_gpus": _error("More GPUs were asked for than a host shows."),
    "no_gpu": _error("No GPU can be used."),
    "gpu_busy": _error("A GPU is held by another process, or is unavailable."),
    "driver_mismatch": _error("The GPU's driver does not fit its libraries or the build."),
    "gpu_query_failed": _error("NVML or ROCm SMI cannot start, or cannot reach a GPU."),
    "gpu_problem": _error(
        "A GPU is lost or cut off. A warning if the run did not count on it.",
        "see `ringcheck doctor`; to go on without that GPU, set NUM_GPUS to the number to use",
    ),
    "too_few_slots": _error("The launcher has fewer slots than ranks."),
    "hang": _error(
        "There was no progress within the timeout. A warning beside a test that timed out."
    ),
    "rank_died": _error("A rank ended early."),
    "rank_error": _error("A rank reported an error."),
    "exception": _error("A rank raised an exception of its own."),
    "rank_unresponsive": _error("A rank did not answer a status query."),
    "time_limit": _error("Slurm or mpiexec ended the job."),
    "host_failed": _error("The launcher lost a host."),
    "preempted": _error("Slurm ended the job to run another."),
    "no_algorithm": _error("`NCCL_ALGO` or `NCCL_PROTO` leaves nothing to run."),
    "bad_setting": _error("`NCCL_ALGO` or `NCCL_PROTO` holds an unknown name."),
    "bad_environment": _error("Another variable or setting is missing or is refused."),
    "invalid_usage": _error("The library refused a call."),
    "invalid_graph": _error(
        "A graph does not fit the host. A warning if the file contradicts itself."
    ),
    "invalid_xml": _error("The library cannot read a graph or topology file."),
    "topology_failed": _error("The library cannot work out or use the host's topology."),
    "topology_too_large": _error("The host has more devices than the library has room for."),
    "net_not_found": _error("The graph uses a network device that the topology lacks."),
    "no_interface": _error("No network interface can be used."),
    "wrong_interface": _error("A rank chose an interface that its peers cannot reach."),
    "no_network": _error("The network plugin is missing or cannot start."),
    "ib_setup_failed": _error("A call that sets up RDMA failed."),
    "ib_no_connectivity": _error("RDMA traffic got no answer from a peer."),
    "ib_completion_error": _error("An RDMA transfer failed in another way."),
    "ib_devices_differ": _error("Hosts differ in the number or link type of their network cards."),
    "ib_link_down": _error("An RDMA port went down."),
    "ib_fatal_event": _error("A network card reported a fatal event."),
    "gpudirect_failed": _error("A network card and a GPU cannot reach each other's memory."),
    "ofi_failed": _error("libfabric or its NCCL plugin failed, as on EFA or Slingshot."),
    "ucx_failed": _error("UCX failed."),
    "mpi_unreachable": _error("MPI has no working transport between two ranks."),
    "shmem_failed": _error("NVSHMEM or rocSHMEM failed."),
    "symmetric_heap_full": _error("The symmetric heap is too small."),
    "shm_too_small": _error("Shared memory ran out."),
    "shm_failed": _error("Shared memory cannot be used, though it is not full."),
    "out_of_memory": _error("GPU or host memory ran out."),
    "too_many_files": _error("A process or a host has too many open files."),
    "too_many_threads": _error("A process cannot start another thread or process."),
    "too_many_ports": _error("A host has no port or address left to bind."),
    "disk_full": _error("A disk or a quota is full."),
    "ipc_failed": _error("GPU memory cannot be shared between processes."),
    "p2p_failed": _error("GPUs of one host cannot access each other's memory."),
    "pcie_blocked": _error("ACS or the IOMMU blocks transfers between PCIe devices."),
    "pcie_error": _error("A PCIe device reported an uncorrected error."),
    "no_pcie_atomics": _error("A GPU's slot does not pass PCIe atomics."),
    "nvls_failed": _error("NVLink SHARP could not be set up."),
    "nvlink_failed": _error("An NVLink or an NVSwitch failed."),
    "mnnvl_failed": _error("NVLink between hosts does not work."),
    "fabric_manager": _error(
        "The Fabric Manager is not running, or the driver is out of step with it."
    ),
    "gpu_fault": _error("A GPU reported a fault."),
    "memory_corrupted": _error("The C library or a sanitizer found a program's memory damaged."),
    "gpu_call_failed": _error("A call of the GPU's runtime failed."),
    "size_mismatch": _error("Ranks disagree on the size of a message."),
    "ranks_disagree": _error("Ranks disagree on their numbers, their model or their buffers."),
    "internal_check": _error("A check inside the library failed."),
    "library_error": _error("Any other `[FATAL ERROR]` of RCCL."),
    "peer_lost": _error("A peer went away, which is a symptom of its failure."),
    "connect_failed": _error("A rank cannot connect to a peer, which may have failed."),
    "collective_timeout": _error(
        "A collective timed out, which is a symptom of another rank's failure."
    ),
    "rank_absent": _error("Ranks wait for one that never entered their collective, or that left."),
    "collective_mismatch": _error(
        "Ranks called different collectives, or one with different sizes."
    ),
    "deadlock": _error("Ranks wait for each other in different groups."),
    "ranks_differ": _error(
        "Hosts differ in network, devices or settings. A warning if the job ran anyway."
    ),
    "call_failed": _error("A call into the library failed, and nothing says why."),
    "program_failed": _error("The program failed, and nothing says why."),
    "fault_outside_tests": _error("A test program failed before, between or after its tests."),
    "ranks_collect_differently": _error(
        "The ranks list their tests in different orders.",
        "ringcheck ran them in one order, but a bare launcher would pair different tests; look "
        "for parameters from a set, and for plugins that shuffle",
    ),
    "unknown_test": _error(
        "No PyTorch test has a name that was asked for.",
        "replace the list with --test, or with torch.test in ringcheck.yaml",
    ),
    "too_few_tests": _error(
        "Fewer tests ran than --min-tests asks for.",
        "look at what was skipped, and at what --dry-run lists",
    ),
    "expectation_failed": _error("A variant of an experiment is not as its file expects."),
    "tuner_not_applied": _error(
        "The tuner plugin did not use the file.",
        "build plugins/tuner/example from the source of this NCCL, and keep it where "
        "all hosts see it",
    ),
    "missing_shard": _error(
        "A merged report lacks a shard.",
        "name the run directory of every shard, or a folder that holds them all",
    ),
    "test_failed": _error("A test report shows a test that failed."),
    "test_not_run": _error("A test report shows a test that did not run."),
    "run_failed": _error("An earlier run that is read again had failed."),
    "unreadable_file": _error(
        "XML, JSON or gzip is cut off or damaged. A warning for a launch's log."
    ),
    NOTHING_TESTED: _warning("What was asked for could not be judged, so the run has no verdict."),
    "not_checked": _warning("The benchmark did not check its values.", "turn the check on with -c"),
    "under_ulimit": _warning(
        "A launch failed under a limit on CPU time, memory or file size.",
        "raise it and run again before you blame the library",
    ),
    "heap_not_visible": _warning(
        "Another allocator has replaced glibc's, so `check` sees only large leaks of host memory.",
        "run without jemalloc or tcmalloc in LD_PRELOAD",
    ),
    "unclear_growth": _warning(
        "`check` could not tell whether some calls leak, so those cover no area.",
        "run again while no other program uses the GPU",
    ),
    "single_rank": _warning("One rank ran, so no link was measured."),
    "bandwidth_dip": _warning(
        "A size is over 25% slower than a smaller one, in both placements.",
        "if it repeats, see which algorithm and protocol take over at this size, with "
        "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,TUNING",
    ),
    "graph_fallback": _warning("The graph search failed. An error if `net_not_found` follows."),
    "missing_topology_file": _warning(
        "The library did not find the topology file, and went on without."
    ),
    "weak_link": _warning(
        "A GPU, a network card or a host has fewer or narrower links than it should.",
        "compare with `lspci -vv` and the vendor's link status; the graph search believes this "
        "file",
    ),
    "below_hardware": _warning(
        "At large sizes a collective reaches under half of what the links should give.",
        "`ringcheck doctor` shows the links; NCCL_DEBUG=INFO shows which of them the library uses",
    ),
    "init_unfinished": _warning(
        "Ranks began to initialise and never finished.",
        "if the log is whole and shows no error, look for a rank that never joined",
    ),
    "rank_behind": _warning("A rank has launched fewer calls than the others."),
    "rank_status": _warning("A rank has another status than the others."),
    "library_warning": _warning("Any other `NCCL WARN`. An error if only symptoms follow it."),
    "setting_ignored": _warning("The library did not follow a setting."),
    "preload_ignored": _warning("The loader ignored a file in `LD_PRELOAD`."),
    "partial_library": _warning("The build is a wrapper, and left some calls to another library."),
    "no_kernels": _warning(
        "The build keeps its GPU kernels in `.kpack` archives, and none was found.",
        "name a folder with both the library and its archives",
    ),
    "old_kernels": _warning(
        "A `.kpack` archive of the build is older than its library.",
        "copy the archives of the same build along with the library",
    ),
    "known_failure_expired": _warning("A known failure is past its date."),
    "known_failure_unmatched": _warning(
        "A known failure matches no test of the run's suites.",
        "give a whole name, with * for any text, or remove the entry; --dry-run lists the names",
    ),
    "config_warning": _warning(
        "A key or a value in a configuration file is ignored, or hardly means what it says."
    ),
    "order_dependent": _warning("Whether a test passes depends on the tests that run before it."),
    "no_test_ran": _warning("A suite that may be left out had no test to run."),
    "no_library": _warning(
        "`torch` ran on the CPU, which tests PyTorch alone.",
        "on a host with GPUs, name a build of NCCL or RCCL with --library",
    ),
    "cpu_torch": _warning("PyTorch is built for the CPU, so it cannot use the GPUs."),
    "sources_mismatch": _warning(
        "PyTorch's tests do not match it. A note if ringcheck updated them."
    ),
    "sources_guessed": _warning("PyTorch's tests may not match it."),
    "conf_file_in_force": _warning(
        "An `nccl.conf` steers an experiment.", "move the file aside for the experiment"
    ),
    "trivial_expectation": _warning(
        "The baseline meets a variant's expectation too.",
        "choose a value that changes something on this machine",
    ),
    "same_library": _warning(
        "`--against` compared a build with itself.",
        "name the new build with --library, and the old one with --against",
    ),
    "no_baseline": _warning("There is no good run to compare with."),
    "no_good_host": _warning(
        "`nodes` could clear no host.",
        "get `ringcheck bench` to pass on two of them before you exclude any",
    ),
    "failed_once": _warning("A host failed once and then ran."),
    "host_differs": _warning(
        "A host that `nodes` blames is set up unlike most others, or has a fault of its own.",
        "`ringcheck doctor` on the same hosts shows all that was compared",
    ),
    "search_cut_short": _warning("`tune` ended early."),
    "defaults_unknown": _warning(
        "The logs do not show the library's choices at sizes that were not tuned."
    ),
    "no_tuner_file": _warning(
        "The logs show none of the library's choices. An error with `--tuner-plugin`.",
        "use a recent library, and an --out that the first host can write to",
    ),
    "unreadable_row": _warning(
        "A row of a table cannot be read.",
        "set NCCL_DEBUG_FILE, to keep other output out of the table",
    ),
    "file_left_out": _warning("A file could not be used."),
    "repeated_shard": _warning("A shard came twice."),
    "durations_not_kept": _warning("The durations of tests cannot be remembered."),
    "shared_gpu": _note("Ranks share a GPU, so the times are not bandwidth. A warning in `tune`."),
    "cpu_time": _note("The times are those of enqueueing a call."),
    "launcher_guessed": _note(
        "Nothing showed which MPI a suite uses.", "if that is not its launcher, give --launcher"
    ),
    "not_reproduced": _note(
        "A test that failed passed when it was run again.", "hunt it with --repeat"
    ),
    "exit_status_only": _note("A plain program passed, with its exit status as the only evidence."),
    "sizes_reduced": _note("Memory capped the sizes."),
    "socket_transport": _note(
        "Traffic uses TCP, not RDMA. A warning if the hosts have RDMA devices.",
        "if the hosts have RDMA, check NCCL_IB_HCA and the network plugin",
    ),
    "no_gpudirect": _note(
        "Traffic is copied through host memory.",
        "for GPUDirect RDMA, check DMA-BUF or nvidia-peermem, and NCCL_NET_GDR_LEVEL",
    ),
    "no_rdma": _note("No RDMA network could be started. An error if the job needed one."),
    "expected_bandwidth": _note("The bus bandwidth that the links should give at large sizes."),
    "host_alike": _note(
        "The set-up of a host that `nodes` blames shows no cause, or could not be read."
    ),
    "no_iommu_passthrough": _note("The kernel was started without `iommu=pt`."),
    "numa_balancing": _note("NUMA balancing is on, which makes times vary."),
    "no_fine_grain": _note("`HSA_FORCE_FINE_GRAIN_PCIE` is not set."),
    "no_scratch_setting": _note("`HSA_NO_SCRATCH_RECLAIM` is not set."),
    "harmless_warning": _note("The library printed a warning that passing launches print too."),
    "few_good_runs": _note(
        "The baseline rests on few runs.",
        "if the last good build fails too, run that three times without --baseline",
    ),
    "separate_launches": _note(
        "The sides of a comparison could not take turns while both were running. "
        "A warning if starting them together failed."
    ),
    "resume": _note("An interrupted experiment can be resumed, or was."),
    "strobelight_shim": _note("ringcheck stood in for a module that the PyTorch wheel lacks."),
    "not_all_listed": _note("A list reached its [limit](explain.md#limits)."),
}
