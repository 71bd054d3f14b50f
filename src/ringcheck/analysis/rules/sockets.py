"""Network interfaces, and the TCP connections with which NCCL and NVSHMEM start."""

from functools import partial

from ringcheck.analysis.rules.patterns import LIBRARY_SAYS, PEER, QUOTE
from ringcheck.analysis.rules.rule import FIRST_CONTACT, Blame, Depth, Rule, nccl

_clue = partial(Rule, depth=Depth.CLUE, blames=Blame.HOST, at_info=True)

_CONNECT = nccl(
    *("socketStartConnect", "socketPollConnect", "ncclOsSocketPollConnect", "Connect to"),
    *("ncclOsSocketStartConnect", "connect to", "Call to connect"),
)
_OF_LIBRARY = r"(?: NCCL WARN |\[FATAL ERROR\]|socket\w+Connect\b|Net : )"
_TO_PEER = rf"{_OF_LIBRARY}.*?(?<= to ){PEER}"
_USING = nccl("NET/Socket : Using", "Bootstrap : Using", "Bootstrap: Using")
_VIRTUAL = (
    r"(?:lo(?=:)|veth|docker|br-|virbr|cni|flannel|cali|lxc|lxd|tun|ip6tnl|tailscale|wg|usb|enx|"
    r"vmnet|kube-|nodelocaldns)"
)
_SHARED = "set NCCL_SOCKET_IFNAME to the interface of a network that all hosts share"
_LISTED = "set NCCL_SOCKET_IFNAME to an interface that `ip link` lists on every host"

RULES = (
    Rule(
        "no_interface",
        nccl(
            *("no socket interface found", "NET/Socket : no interface found"),
            *("No usable listening interface found", "No IP interface found"),
        ),
        "no network interface can be used",
        _LISTED,
        blames=Blame.HOST,
        fatal=True,
    ),
    Rule(
        "no_interface",
        nccl("verify NCCL_OOB_NET_IFNAME", "No interface found in the same subnet"),
        "no network interface fits the settings: {what}",
        "check NCCL_OOB_NET_IFNAME and NCCL_COMM_ID against `ip addr` on that host",
        QUOTE,
        blames=Blame.HOST,
    ),
    _clue(
        "wrong_interface",
        _USING,
        "NCCL chose the local or virtual interface {name}, which other hosts cannot reach",
        _SHARED,
        rf"Using.*?[ \]](?P<name>{_VIRTUAL}[\w.-]*):",
        leads_to=("connect_failed", FIRST_CONTACT),
    ),
    _clue(
        "wrong_interface",
        _USING,
        "NCCL chose {name}, whose address {address} other hosts cannot reach",
        _SHARED + "; start a container with --network=host",
        r"Using.*?[ \]](?P<name>[\w.-]+):(?:\w+:)?(?P<address>(?:169\.254|172\.17\.0)\.[\d.]+)<",
        leads_to=("connect_failed", FIRST_CONTACT),
    ),
    _clue("wrong_interface", _USING, "", "", family="interface_found"),
    _clue(
        "no_interface",
        nccl("NCCL_SOCKET_IFNAME set"),
        "NCCL_SOCKET_IFNAME is {name}, which matches no interface of the host, and NCCL went on "
        "with an empty address",
        _LISTED,
        r"set (?:by environment )?to (?P<name>\S+)",
        leads_to=("bad_address",),
        unless=("interface_found",),
    ),
    Rule(
        "connect_failed",
        nccl("is neither AF_INET"),
        "a rank was given an empty or garbled address for a peer",
        "check that all hosts load one version of NCCL, and that NCCL_SOCKET_IFNAME matches an "
        "interface on each",
        depth=Depth.FAULT,
        family="bad_address",
    ),
    Rule(
        "unknown_host",
        nccl("error encountered when getting address info", "Invalid NCCL_COMM_ID", "pair found"),
        "the address in NCCL_COMM_ID cannot be used: {what}",
        "write it as HOST:PORT, with a name that every host can resolve",
        QUOTE,
    ),
    Rule(
        "ranks_disagree",
        nccl("socketFinalizeAccept"),
        "a peer opened another kind of connection than this rank expected, as when hosts use "
        "different networks or versions",
        "check that `Using network` and the version are the same on all hosts, and pass NCCL_* "
        "settings to every one (mpirun -x)",
        "wrong type",
        depth=Depth.FAULT,
    ),
    Rule(
        "port_in_use",
        nccl("Call to bind failed"),
        "a port that NCCL needs is in use by another process",
        "end the older job, or choose another port in NCCL_COMM_ID",
        "Address already in use",
        depth=Depth.CLUE,  # every rank of a host tries the port of the status service (RAS)
        blames=Blame.HOST,
        leads_to=("call_failed",),
    ),
    Rule(
        "connect_failed",
        nccl("socketFinalizeAccept"),
        "a rank accepted a connection that was not from a rank of its job",
        "look for a port scanner, an older job, or a host with another version of NCCL",
        "wrong magic",
        depth=Depth.CLUE,
        leads_to=("call_failed", "peer_lost", "collective_timeout"),
    ),
    Rule(
        "connect_failed",
        _CONNECT,
        "a rank has no route to a peer at the link-local address {peer}",
        _SHARED + ", or NCCL_SOCKET_FAMILY=AF_INET",
        _OF_LIBRARY + r".* to (?P<peer>fe80:[\w:]+|169\.254\.[\d.]+)",
        depth=Depth.LINK,
        blames=Blame.PEER,
    ),
    Rule(
        "connect_failed",
        _CONNECT,
        "a rank cannot reach a peer at {peer}: {why}",
        f"if that address is not on the hosts' common network, {_SHARED}; if it is, open the "
        "firewall between the hosts for all TCP ports",
        _TO_PEER + r".*(?P<why>No route to host|Network is unreachable|Connection timed out)",
        depth=Depth.LINK,
        blames=Blame.PEER,
    ),
    Rule(
        "connect_failed",
        _CONNECT,
        "a rank cannot connect to a peer at {peer}",
        f"if the peer was alive, {_SHARED}, and check firewalls",
        _TO_PEER,
        depth=Depth.SYMPTOM,
    ),
    Rule(
        "connect_failed",
        _CONNECT,
        "a rank cannot connect to a peer",
        f"if the peer was alive, {_SHARED}, and check firewalls",
        rf"socket\w+Connect\b|{LIBRARY_SAYS}(?:ncclOs|(?:Net : )?Connect to|Call to connect)",
        depth=Depth.SYMPTOM,
    ),
    Rule(
        "connect_failed",
        nccl("retrying"),
        "a rank kept trying to reach a peer: {why}",
        f"{_SHARED}, and open the firewall between the hosts for all TCP ports",
        r"connect .*returned (?P<why>No route to host|Network is unreachable|Connection timed out)",
        depth=Depth.CLUE,
        at_info=True,
        family="retried",
        leads_to=("truncated", "init_unfinished", "time_limit", "program_failed"),
    ),
    Rule(
        "too_many_ports",
        ("Cannot assign requested address",),
        "a rank could not bind a socket: the host has no free port, or no longer has the address",
        "widen net.ipv4.ip_local_port_range, and check the interface with `ip addr`",
        LIBRARY_SAYS,
        blames=Blame.HOST,
    ),
)
