"""Holds a benchmark against its hosts' links. Nothing that is found here fails a run."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median_high

from ringcheck.analysis.link_bandwidth import (
    RING_COLLECTIVES,
    expect_on_hosts,
    large_size,
    weak_links,
)
from ringcheck.model.bench.benchmarks import Row
from ringcheck.model.launch.topology import RdmaPort, Topology
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import first_few, format_busbw, format_size

Rows = Mapping[str, Sequence[Row]]  # by collective

_FAR_BELOW = 0.5
_WEAKER_HOST = 0.9
# With less data than this, the talk of start-up and of ringcheck itself could pass for payload.
_MIN_PAYLOAD, _MIN_MEAN_ROW = 16 << 20, 64 << 10

_CHOOSE_NETWORK = ("NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_HCA")
_CHOOSE_MPI_NETWORK = ("UCX_TLS", "UCX_NET_DEVICES", "FI_PROVIDER", "OMPI_MCA_btl", "OMPI_MCA_pml")
_HOLD_BACK = (
    *_CHOOSE_NETWORK,
    *("NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_P2P_DISABLE"),
    *("NCCL_P2P_LEVEL", "NCCL_NET_GDR_LEVEL", "NCCL_GRAPH_FILE", "NCCL_TOPO_FILE"),
)


def payload_bytes(rows: Rows) -> int | None:
    """Returns less than a network must have carried for these rows; None if that is too little."""
    sizes = [row.bytes for each in rows.values() for row in each]
    return sum(sizes) if sum(sizes) >= max(_MIN_PAYLOAD, _MIN_MEAN_ROW * len(sizes)) else None


def bandwidth_findings(
    hosts: Mapping[str, Topology], rows: Rows, env: Mapping[str, str]
) -> Iterator[Finding]:
    """`hosts` has just the GPUs that took part, one for each rank."""
    if weak := [(name, flaw) for name, host in hosts.items() for flaw in weak_links(host)]:
        flaws = first_few(f"on {name} {flaw}" for name, flaw in weak)
        yield _warning("weak_link", flaws, [name for name, _ in weak])
    if not (limits := expect_on_hosts(list(hosts.values()))):
        return
    expected, weakest = min(zip(limits, hosts, strict=True))
    alike = len({len(host.gpus) for host in hosts.values()}) == 1
    if alike and expected.busbw < _WEAKER_HOST * (usual := median_high(limits)).busbw:
        message = (
            f"{weakest} holds the others back: it has {expected.links}, and they {usual.links}"
        )
        yield _warning("weak_link", message, [weakest])
    large = large_size(expected.busbw, list(hosts.values()))
    yield Finding.of(
        "expected_bandwidth",
        f"from {format_size(large)} up, the links should give a bus bandwidth of about "
        f"{expected.busbw:,.0f} GB/s ({expected.links})",
    )
    for collective in RING_COLLECTIVES:
        cells = (
            c for row in rows.get(collective, ()) if row.bytes >= large for c in row.measurements()
        )
        best = max((cell.busbw for cell in cells if cell.busbw), default=None)
        if best and best < _FAR_BELOW * expected.busbw:
            message = (
                f"{collective} reaches {format_busbw(best)} GB/s, {best / expected.busbw:.0%} of "
                f"the {expected.busbw:,.0f} GB/s that the links should give"
            )
            settings = _settings(env, _HOLD_BACK)
            yield _warning("below_hardware", f"{message}; {settings}" if settings else message)


def socket_findings(
    hosts: Mapping[str, Topology], tcp_bytes: Mapping[str, int], rows: Rows, env: Mapping[str, str]
) -> Iterator[Finding]:
    payload = payload_bytes(rows)
    # Software that emulates RDMA is no faster than sockets.
    ports = {name: [port for port in host.rdma_ports if port.pci] for name, host in hosts.items()}
    wasted = [name for name in hosts if payload and tcp_bytes[name] >= payload and ports[name]]
    if not wasted:
        return
    unfit = {name: why for name in hosts if (why := _why_unfit(ports[name]))}
    causes = [
        f"on {first_few(name for name in unfit if unfit[name] == why)} {why}"
        for why in dict.fromkeys(unfit.values())
    ]
    causes += filter(None, [_settings(env, (*_CHOOSE_NETWORK, *_CHOOSE_MPI_NETWORK))])
    message = (
        f"the data went through TCP sockets, although there are RDMA devices on {first_few(wasted)}"
    )
    yield _warning("socket_transport", "; ".join([message, *causes]), list(unfit))


def _why_unfit(ports: Sequence[RdmaPort]) -> str | None:
    active = [port for port in ports if port.is_active]
    if not active:
        return "no port is active" if ports else "there is none"
    if not any(port.accessible for port in active):
        return "their files in /dev/infiniband are missing or denied"
    return None


def _settings(env: Mapping[str, str], names: Sequence[str]) -> str | None:
    given = [f"{name}={env[name]}" for name in names if env.get(name)]
    return f"it ran with {', '.join(given)}" if given else None


def _warning(code: str, message: str, hosts: Sequence[str] = ()) -> Finding:
    return Finding.of(code, message, severity="warning", hosts=dict.fromkeys(hosts))
