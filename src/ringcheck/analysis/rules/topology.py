"""NCCL's picture of a host, its search for rings and trees, and the XML files of both."""

from ringcheck.analysis.rules.patterns import LIBRARY_SAYS, QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

RULES = (
    Rule(
        "graph_fallback",
        (*nccl("falling back to simple order"), "falling back on simple ring"),
        "the graph search found no path and fell back to simple order",
        "check NCCL_TOPO_FILE, and the NVLink and PCIe links in a dump (NCCL_TOPO_DUMP_FILE); "
        "values stay right, but calls can be several times slower",
        at_info=True,
        leads_to=("net_not_found",),
    ),
    Rule(
        "net_not_found",
        nccl("Could not find NET with id", "Could not find net id"),
        "the graph uses a network device that the topology lacks",
        "look for a failed graph search, and for another host's file in NCCL_GRAPH_FILE",
        depth=Depth.FAULT,
    ),
    Rule(
        "invalid_graph",
        nccl("XML Import Channel"),
        "the graph file does not fit this host: {what}",
        "unset NCCL_GRAPH_FILE, or start from this host's dump (NCCL_GRAPH_DUMP_FILE)",
        r"XML Import Channel ?: (?P<what>[^.]*)",
        fatal=True,
    ),
    Rule(
        "topology_too_large",
        nccl(
            *("too many XML nodes", "too many XML subnodes", "XML parser is limited to"),
            *("tried to create too many nodes", "too many Topo links", "too many DEV nodes"),
            *("ran out of room to store", "more devices", "Cannot allocate any more virtual"),
        ),
        "the host's topology is larger than a limit that is built into the library: {what}",
        "use a newer version, or show it fewer network cards, as with NCCL_IB_HCA",
        LIBRARY_SAYS + r"(?:Error : )?(?P<what>.+)",
    ),
    Rule(
        "invalid_xml",
        nccl(
            *("XML Parse", "XML Mismatch", "XML Graph has wrong", "XML Topology has wrong"),
            *("not open XML graph file", "system node not found in XML"),
        ),
        "the library cannot read a topology or graph file",
        "check NCCL_TOPO_FILE and NCCL_GRAPH_FILE; the library takes no XML declaration or tabs",
        LIBRARY_SAYS,
    ),
    Rule(
        "missing_topology_file",
        nccl("Could not open XML topology file"),
        "the topology file was not found, so the library went on without it",
        "check that NCCL_TOPO_FILE exists on every host",
        r"file (?!/var/run/nvidia-topologyd/)",  # where it looks unasked
        at_info=True,
    ),
    Rule(
        "topology_failed",
        nccl("Could not find real path of"),
        "a device is missing from /sys: {what}",
        "mount the host's /sys in the container; in a virtual machine, give NCCL_TOPO_FILE",
        QUOTE,
        depth=Depth.FAULT,
        blames=Blame.HOST,
    ),
    Rule(
        "topology_failed",
        nccl(
            *("Tried to merge too many NICs", "Could not force merge NICs", "Only matched"),
            *("Specified fused NIC", "Fusing NET devices", "virtual NIC with 0 devices"),
        ),
        "the library could not fuse network cards: {what}",
        "correct NCCL_NET_FORCE_MERGE, or set NCCL_NET_MERGE_LEVEL=LOC or NCCL_IB_MERGE_NICS=0",
        QUOTE,
    ),
    Rule(
        "topology_failed",
        nccl("No transport found", "has no transport for", "Error no transport for"),
        "no transport connects two ranks: {what}",
        "unset NCCL_P2P_DISABLE, NCCL_SHM_DISABLE and NCCL_NET_DISABLE_INTRA, and check that all "
        "ranks have the same NCCL_* settings",
        QUOTE,
    ),
    Rule(
        "topology_failed",
        nccl("does not loop back to start", "does not contain rank", "tree already has"),
        "the rings or trees of the hosts do not fit together: {what}",
        "check that all hosts have the same GPUs, cards, version and NCCL_* settings, and unset "
        "NCCL_GRAPH_FILE; NCCL_HOSTID must differ between hosts",
        QUOTE,
        depth=Depth.FAULT,
    ),
    Rule(
        "topology_failed",
        (
            *nccl(
                *("Could not find node of type", "Failed to find reverse path", "No path computed"),
                *(
                    "could not find CPU",
                    "Could not find intermediate GPU",
                    "Could not find rev link",
                ),
                *("Could not find gpu rank", "Could not find NIC for rank", "Add NVLink error"),
                *("Add PCI Link error", "Add C2c error", "Could not find any local path"),
                *("could not find rank", "not found in the list of system hostHashes"),
                *(
                    "Attribute",
                    "KV Convert",
                    "Could not find local GPU",
                    "Unknown CPU architecture",
                ),
            ),
            "Add XGMI error",
        ),
        "the library's picture of the host is incomplete: {what}",
        "unset NCCL_TOPO_FILE or correct it, and compare a dump (NCCL_TOPO_DUMP_FILE) with lspci; "
        "virtual machines and containers can hide parts of the PCIe tree",
        QUOTE,
        depth=Depth.FAULT,
        blames=Blame.HOST,
    ),
)
