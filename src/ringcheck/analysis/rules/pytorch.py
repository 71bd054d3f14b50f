"""PyTorch's rendezvous, its store, Gloo, and its checks that ranks agree."""

from functools import partial

from ringcheck.analysis.rules.rule import Blame, Depth, Rule

_rendezvous = partial(Rule, "rendezvous_failed", depth=Depth.LINK)
_absent = partial(
    Rule,
    "rank_absent",
    advice="see what such a rank was doing instead, in its log or with `py-spy dump`",
    depth=Depth.LINK,  # it may have died, and the log may say why
    blames=Blame.NAMED,
    fatal=True,
)

_RANKS = r"(?P<ranks>\d[\d, ]*)"
# c10d logs a failed attempt as a warning and tries again. Only an exception ends the work.
_RAISED = r"(?:Error|what\(\)): .*"
_ADDRESS = r"\((?P<peer>[^,)]+), (?P<port>\d+)\)"
_REACH = (
    "check that the first host's launcher is running, that MASTER_ADDR is an address of that host "
    "which the others can reach, and that no firewall blocks the port"
)
_OTHER_PORT = (
    "end the job that holds the port (`ss -ltnp` names it), or choose another with --master-port "
    "or --rdzv-endpoint"
)

RULES = (
    Rule(
        "port_in_use",
        ("Address already in use", "address already in use"),
        "port {port}, which the rendezvous needs, is in use by another process",
        _OTHER_PORT,
        _RAISED + r"?(?:port: |bind to \S*:)(?P<port>\d+)",
        blames=Blame.HOST,
    ),
    Rule(
        "port_in_use",
        ("Address already in use", "address already in use"),
        "a port that the job needs is in use by another process",
        _OTHER_PORT,
        r"Python raised |(?:Runtime|Network)Error: ",
        blames=Blame.HOST,
    ),
    Rule(
        "port_in_use",
        ("Stop_waiting response is expected", "value returned from ping"),
        "another program answered at the port of the rendezvous",
        _OTHER_PORT,
        _RAISED,
    ),
    Rule(
        "unknown_host",
        ("raised socket.gaierror", "host not found"),
        "a host's name cannot be resolved",
        "give MASTER_ADDR or --rdzv-endpoint an address, or add every host to /etc/hosts",
        "Python raised ",
    ),
    _rendezvous(
        ("connect() timed out", "RuntimeError: Connection refused", "RuntimeError: No route to"),
        "a rank could not reach the rendezvous",
        _REACH,
        "Python raised ",
    ),
    Rule(
        "unknown_host",
        ("network addresses of",),
        "the name {name} of the rendezvous host cannot be resolved",
        "give MASTER_ADDR or --rdzv-endpoint an address, or add the name to /etc/hosts",
        r"addresses of \((?P<name>[^,]*), \d+\) cannot be retrieved",
        depth=Depth.CLUE,
        leads_to=("rendezvous_failed",),
    ),
    _rendezvous(
        ("client socket has timed out", "client socket has failed to connect to any"),
        "a rank could not reach the rendezvous at {peer}:{port}",
        _REACH,
        _RAISED + _ADDRESS,
    ),
    _rendezvous(
        ("clients joined", "workers joined"),
        "only {joined} of {size} reached the rendezvous in time",
        "check that every host's launcher started, with the same --nnodes and address, and with a "
        "--node-rank of its own",
        r"\b(?P<joined>\d+)/(?P<size>\d+) \w+ joined",
    ),
    _rendezvous(
        ("RendezvousTimeoutError", "Timed out initializing process group in store based barrier"),
        "not all hosts joined the rendezvous in time",
        "check that every host's launcher started, with the same --nnodes, --rdzv-id and "
        "--rdzv-endpoint",
        "Python raised |Error: Timed",
    ),
    _rendezvous(
        ("Socket Timeout", "wait timeout after"),
        "not all hosts joined the rendezvous in time",
        "check that every host's launcher started, with the same --nnodes and address, and with a "
        "--node-rank of its own",
        r"(?s)in (?:_assign_worker_ranks|get_all)\n.*Error: (?:Socket T|wait t)imeout",
        above=12,
    ),
    _rendezvous(
        ("RendezvousConnectionError", "RendezvousClosedError"),
        "a launcher has no connection to the rendezvous",
        "read the log of the host in --rdzv-endpoint; if its launcher was alive, check that its "
        "name resolves to an address that the others can reach",
        "Python raised |Error: The conn",
        depth=Depth.SYMPTOM,
    ),
    Rule(
        "bad_environment",
        ("Error initializing torch.distributed using env",),
        "the variable {name} is not set, so PyTorch cannot find the other ranks",
        "start the program with torchrun, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT",
        r"variable (?P<name>\w+) expected",
    ),
    Rule(
        "missing_library",
        ("Distributed package doesn't have",),
        "this PyTorch was built without {backend}",
        "install a build for the GPU, or use the gloo backend",
        r"have (?P<backend>\w+) built in",
    ),
    Rule(
        "no_interface",
        ("Unable to find address for",),
        "Gloo cannot find the interface {name}",
        "set GLOO_SOCKET_IFNAME to an interface that `ip link` lists on every host",
        r"address for:? (?P<name>[\w.-]+)",
        blames=Blame.HOST,
    ),
    Rule(
        "wrong_interface",
        ("gloo/transport", "connectFullMesh"),
        "a rank told Gloo's other ranks to reach it at the loopback address {address}",
        "set GLOO_SOCKET_IFNAME to the interface that the hosts share, or remove the host's name "
        "from that address in /etc/hosts",
        r"(?:connect \[|refused.*remote=\[)(?P<address>127\.\d+\.\d+\.\d+)\]",
        depth=Depth.LINK,
    ),
    Rule(
        "wrong_interface",
        ("Unable to resolve hostname to a (local) address",),
        "the host's name does not resolve, so Gloo told the other hosts to reach it at the "
        "loopback address",
        "set GLOO_SOCKET_IFNAME to the interface that the hosts share",
        depth=Depth.CLUE,
        blames=Blame.HOST,
        leads_to=("gloo_unconnected", "wrong_interface"),
    ),
    Rule(
        "wrong_interface",
        ("ss1.ss_family == ss2.ss_family",),
        "some of Gloo's ranks chose an IPv4 address, and others an IPv6 one",
        "set GLOO_SOCKET_IFNAME to an interface with the same kind of address on every host",
    ),
    Rule(
        "connect_failed",
        ("Gloo connectFullMesh failed",),
        "Gloo could not connect the ranks to each other",
        "set GLOO_SOCKET_IFNAME to the interface that the hosts share; Gloo otherwise takes the "
        "address of the host's name, which is often a loopback one",
        "failed with(?!.*(?:closed by peer|reset by peer))",
        family="gloo_unconnected",
        depth=Depth.LINK,
    ),
    Rule(
        "size_mismatch",
        ("op.preamble.length <= op.nbytes",),
        "ranks disagree on the size of a message",
        "make every rank call the same collectives with the same shapes; "
        "TORCH_DISTRIBUTED_DEBUG=DETAIL names the call",
    ),
    Rule(
        "collective_mismatch",
        ("Detected mismatch between collectives on ranks",),
        "ranks called different collectives: {what}",
        "make every rank call the same collectives in the same order, with the same shapes",
        r"on ranks\.? ?(?P<what>.*)",
    ),
    Rule(
        "ranks_disagree",
        ("DDP expects same model across all ranks", "of the same param in process 0"),
        "the ranks built different models",
        "build the same parameters on every rank; if a count is 0 or absurd, an earlier collective "
        "had already failed",
        follows=("collective_timeout",),
    ),
    _absent(
        ("failed to pass monitoredBarrier",),
        "a barrier was not reached by these ranks: {ranks}",
        pattern=rf"Ranks? {_RANKS} failed to pass",
    ),
    _absent(
        ("didn't join collective",),
        "collective {number} was not entered by these ranks: {ranks}",
        pattern=rf"\[{_RANKS}\] finished .* join collective #(?P<number>\d+)",
    ),
    _absent(
        ("are the lagging ranks",),
        "no collective was entered by these ranks: {ranks}",
        pattern=rf"\[{_RANKS}\] are the lagging",
    ),
    _absent(
        ("retrieving ncclUniqueId from",),
        "rank {rank} never reached the first collective, so the others got no communicator",
        # The message counts within the group, which is the world only if the prefix agrees.
        pattern=r"^(?!.*\[rank(\d+)\].*\[(?!\1\])\d+\] is setting)(?!.*default_pg/[1-9])"
        r".*from \[(?P<rank>0)\].*(?:Socket Timeout|wait timeout)",
    ),
    Rule(
        "out_of_memory",
        ("DataLoader worker",),
        "a DataLoader worker was killed, most often because the host's memory ran out",
        "look for the out-of-memory killer in dmesg; use fewer workers, or ask for more memory",
        "killed by signal: Killed",
        blames=Blame.RANK,
        family="host_memory",
    ),
)
