"""Why ssh, mpirun, mpiexec or srun could not start a job or keep it running."""

from functools import partial

from ringcheck.analysis.rules.patterns import HOST
from ringcheck.analysis.rules.rule import Blame, Depth, Rule

_ssh = partial(Rule, "ssh_failed", fatal=True)
_no_start = partial(Rule, "launch_failed", fatal=True)
_no_pmi = partial(Rule, "no_pmi", fatal=True)

_PROGRAM = r"(?:\w_perf\w*|\bosu_\w+|\b(?:mpirun|mpiexec|srun|torchrun))"
_CANNOT_START = ("No such file or directory", "not found", "Permission denied", "cannot execute")
_MATCH_PMI = (
    "choose the interface that the MPI was built with from `srun --mpi=list` (pmix for Open MPI, "
    "pmi2 for MPICH), or start the job with mpirun inside the allocation"
)
_ONE_NETWORK = "name an interface that all hosts share with --mca {0}_tcp_if_include"

RULES = (
    _ssh(
        ("Could not resolve hostname",),
        "ssh cannot resolve the name {host}",
        "correct the name in the host list, or wait until that host is in DNS",
        rf"ssh: Could not resolve hostname {HOST}",
        blames=Blame.NAMED,
        fatal=False,  # Kubernetes' launchers try again
    ),
    _ssh(
        ("ssh: connect to host",),
        "ssh cannot connect to {host}: {why}",
        "check that the host is up, and that its sshd listens on port {port}",
        rf"host {HOST} port (?P<port>\d+): (?P<why>.*)",
        blames=Blame.NAMED,
        fatal=False,
    ),
    _ssh(
        ("Host key verification failed",),
        "ssh does not know or trust the key of a host",
        "add every host to known_hosts on every host, or set StrictHostKeyChecking=accept-new",
    ),
    _ssh(
        ("Permission denied (publickey",),
        "{host} refused the login of ssh",
        "put your public key in authorized_keys there, so that ssh needs no password",
        rf"@{HOST}: Permission",
        blames=Blame.NAMED,
    ),
    _ssh(
        ("Permission denied (publickey", "Permission denied, please try again", "pam_slurm_adopt"),
        "a host refused the login of ssh",
        "put your public key in authorized_keys on every host; on a Slurm cluster, use srun",
        "denied",
        fatal=False,
    ),
    _no_start(
        ("orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy"),
        "a host lacks the launcher's daemon, {name}, in the PATH that ssh gives it",
        "install the same MPI at the same path on every host, and start mpirun by its full path or "
        "with --prefix",
        r"(?P<name>[op]rted|hydra_\w+): (?:command not found|not found|No such file)",
        blames=Blame.HOST,
    ),
    _no_start(
        ("plm_rsh_agent", "plm_ssh_agent"),
        "mpirun cannot find ssh",
        "install an ssh client, or name another program in --mca plm_rsh_agent",
        "was set to a path",
    ),
    _no_start(
        ("attempt to run as root",),
        "mpirun refuses to run as root",
        "give it --allow-run-as-root, or run as another user",
    ),
    Rule(
        "too_few_slots",
        ("not enough slots available", "More processors requested than permitted"),
        "the launcher has fewer slots than ranks",
        "give the hosts more slots, or allow oversubscription",
        "slots|srun: error: (?!Unable to create step)",
        fatal=True,
    ),
    _no_start(
        ("A request was made to bind", "binding more processes than cpus"),
        "mpirun cannot bind the ranks to the CPUs that the job has",
        "give it --bind-to none, or ask for more CPUs",
        r"(?s)\A(?!.*(?:WARNING|only a warning))",
        above=1,
    ),
    _no_pmi(
        ("OMPI was not built with SLURM", "appears to have been direct launched"),
        "the program was started with srun, but this Open MPI and Slurm share no PMI or PMIx",
        "use `srun --mpi=pmix` if `srun --mpi=list` has it, or start the job with mpirun inside "
        "the allocation",
    ),
    _no_pmi(
        (
            *("Invalid MPI type", "Couldn't find the specified plugin name for mpi"),
            *("cannot find mpi plugin", "can not load PMIx library", "PMI2_Init failed"),
            *("PMI_Init returned", "PMIx_Init failed", "PMIX_Init returned", "PMI_Init failed"),
        ),
        "the launcher does not offer the process interface (PMI) that was asked for",
        _MATCH_PMI,
        fatal=False,
    ),
    _no_pmi(
        ("No PMIx server was reachable",),
        "the launcher offers no PMIx, so Open MPI started each rank as a job of its own",
        _MATCH_PMI,
        fatal=False,
    ),
    _no_pmi(
        (
            *("PMI_KVS_Get returned", "PMI_KVS_Put returned", "PMI_Barrier returned"),
            *("PMI_KVS_Commit returned", "PMIx_Commit returned", "PMI2_Job_GetId returned"),
            *("PMIx_Get returned", "PMIx_Fence returned", "PMIx_Put returned"),
        ),
        "MPI could not exchange the ranks' addresses through its launcher (PMI)",
        "start the job with the launcher of the MPI that the program loads, install that MPI on "
        "every host, and check that the hosts reach the launcher by its name",
        depth=Depth.FAULT,
        fatal=False,
    ),
    _no_pmi(
        ("OPAL ERROR",),
        "the ranks cannot reach the launcher's process interface (PMIx)",
        _MATCH_PMI,
        r"in file \S*(?:pmix|ext)\w*_client",
        depth=Depth.FAULT,
        fatal=False,
    ),
    Rule(
        "no_pmi",
        ("collective timeout seq", "Cannot establish direct connection", "Cannot send message"),
        "Slurm's PMIx could not exchange the ranks' addresses between the hosts",
        "check that every rank started, as a container that is still loading has not, and that "
        "the hosts' slurmstepd reach each other; SLURM_PMIX_TIMEOUT sets the wait",
        "mpi/pmix",
        depth=Depth.LINK,
    ),
    _no_pmi(
        ("PMIX ERROR",),
        "the PMIx of the launcher and that of the ranks do not work together: {what}",
        "set PMIX_MCA_gds=hash and PMIX_MCA_psec=native, or build both with one version of PMIx",
        r"PMIX ERROR: (?P<what>.* in file \S*(?:gds|dstore|psec|ptl)\S*)",
        depth=Depth.CLUE,
        fatal=False,
        leads_to=("program_failed", "rank_died"),
    ),
    Rule(
        "mpi_unreachable",
        (
            "Open MPI failed to TCP connect",
            "mca_btl_tcp_endpoint_complete_connect",
            "Open MPI detected an inbound MPI TCP connection",
        ),
        "Open MPI tried to reach a peer through an interface that does not lead there",
        _ONE_NETWORK.format("btl"),
        depth=Depth.LINK,
    ),
    Rule(
        "mpi_unreachable",
        ("received unexpected process identifier", "accepted a TCP connection from what appears"),
        "Open MPI reached the wrong process, as when hosts have one address on docker0",
        _ONE_NETWORK.format("btl"),
    ),
    Rule(
        "mpi_unreachable",
        ("are unable to reach each other", "MPI process is unreachable", "selected pml"),
        "the MPI ranks have no transport in common",
        "give all the same one, as with --mca pml ob1 --mca btl self,tcp, or --mca pml ucx",
        r"reach|but peer",
    ),
    Rule(
        "mpi_unreachable",
        ("No components were able to be opened in the", "A requested component was not found"),
        "Open MPI lacks a component that was asked for, or cannot start it",
        "compare the --mca options and OMPI_MCA_* variables with `ompi_info` on every host",
        depth=Depth.FAULT,
    ),
    _no_start(
        (
            *("unable to complete a TCP connection", "TCP networks specified to be included"),
            *("unable to connect from", "unable to get host address", "No sockets were able"),
            "No network interfaces were found for out-of-band",
        ),
        "the launcher's daemons cannot connect to each other",
        "open the firewall between the hosts, check that they resolve each other's names, and "
        + _ONE_NETWORK.format("oob")
        + " (Hydra: -iface)",
    ),
    Rule(
        "host_failed",
        ("Node failure on",),
        "Slurm lost the host {host}",
        "see `sinfo -R` and that host's kernel log, and run again without it",
        rf"Node failure on {HOST}",
        depth=Depth.ROOT,
        blames=Blame.NAMED,
        fatal=True,
    ),
    Rule(
        "host_failed",
        ("DUE TO NODE FAILURE",),
        "Slurm lost a host of the job",
        "slurmctld's log and `sinfo -R` name the host",
        fatal=True,
    ),
    Rule(
        "host_failed",
        ("has lost communication with a remote daemon",),
        "mpirun lost its daemon on {host}",
        "see whether that host restarted, ran out of memory or lost its network",
        rf"Remote daemon: .* on node {HOST}",
        depth=Depth.LINK,
        blames=Blame.NAMED,
        fatal=True,
        below=4,
    ),
    Rule(
        "preempted",
        ("DUE TO PREEMPTION", "DUE TO JOB REQUEUE"),
        "Slurm ended the job to run another, or to run it again",
        "submit it again, to a partition or QOS that is not preempted",
        fatal=True,
    ),
    Rule(
        "time_limit",
        ("DUE TO TIME LIMIT",),
        "Slurm ended the job at its time limit",
        "ask for more time, or find out whether the job hung",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "time_limit",
        ("APPLICATION TIMED OUT", "time limit for job execution has been reached"),
        "mpiexec ended the job at its time limit",
        "raise its --timeout or MPIEXEC_TIMEOUT, or find out whether the job hung",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "time_limit",
        ("TERM_RUNLIMIT", "job killed: walltime", "DeadlineExceeded"),
        "the scheduler ended the job at its time limit",
        "ask for more time, or find out whether the job hung",
        r"TERM_|walltime|[Rr]eason: +Deadline",
        depth=Depth.FAULT,
        fatal=True,
    ),
    _no_start(
        ("could not select device driver", "nvidia-container-cli: "),
        "the container could not be started with its GPUs: {why}",
        "install the NVIDIA Container Toolkit, and check that the host's driver fits the image",
        r"(?P<why>could not select .*|(?:initialization|requirement|mount|device) error: .*)",
        blames=Blame.HOST,
    ),
    _no_start(
        (*_CANNOT_START, "Exec format error"),
        "the program could not be started",
        "check its path and its permissions on every host",
        rf"{_PROGRAM}['\u2019]?: (?:command |\w+ \w+ )?(?:{'|'.join(_CANNOT_START)})|"
        rf"command not found.*{_PROGRAM}|error: execve\(\)|execvp error on file|"
        r"^No such file or directory$|python[\d.]*: can't open file",
        blames=Blame.HOST,
    ),
    _no_start(
        ("was unable to launch", "was unable to find the specified executable"),
        "mpirun could not find or start the program on {host}",
        "check the program's path and permissions, and the working directory, on that host",
        rf"Node: +{HOST}",
        blames=Blame.NAMED,
        below=12,
    ),
    _no_start(
        ("Task launch for",),
        "Slurm could not start the ranks on {host}: {why}",
        "read slurmd's log on that host",
        rf"failed on node {HOST}: (?P<why>.*)",
        blames=Blame.NAMED,
    ),
    _no_start(
        ("Unable to create step", "Unable to allocate resources", "Batch job submission failed"),
        "Slurm refused the job: {why}",
        "compare the tasks, CPUs and GPUs that it asks for with the allocation or the partition",
        r"(?:step(?: for job \d+)?|resources|failed): (?P<why>.+)",
    ),
    _no_start(
        (
            *("was unable to launch", "was unable to find the specified executable"),
            *("Unable to create step", "Unable to allocate resources", "pyxis: couldn't start"),
            "was unable to start the specified application",
        ),
        "the launcher could not start the program",
        "read the launcher's message from this line on",
    ),
    _no_start(
        (
            *("unable to reliably start one or more daemons", "daemon has unexpectedly failed"),
            "does not know how to route a message",
        ),
        "mpirun could not start its daemon on another host",
        "check that `ssh HOST orted` (prted from Open MPI 5) works from every host without a "
        "password, and that no firewall stands between them",
        depth=Depth.LINK,
    ),
)
