"""Whether the ranks that started are the ones that were asked for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ringcheck.bench.setup import EngineSetup
from ringcheck.model.bench.engine import Hello
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Rank
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted, name_ranks


def refuse_idle_gpus(setup: EngineSetup, hellos: Sequence[Hello]) -> None:
    """From a login node, a run on the CPUs would pass for a check of the cluster's GPUs."""
    host = next((hello.node for hello in hellos if hello.has_gpu), None)
    if host and setup.assumes_no_gpus:
        raise UsageError(
            f"{host} has GPUs, which this machine cannot count; set NUM_GPUS to the number on "
            "each host and give --engine nccl or rccl, or give --engine mpi to run on the CPU"
        )


def check_hosts(setup: EngineSetup, hosts: Sequence[str]) -> Iterator[Finding]:
    if setup.remote and len(hosts) < len(setup.placement.hosts):
        yield Finding.of(
            "missing_hosts",
            f"the ranks run on {counted(len(hosts), 'host')} ({', '.join(hosts)}), "
            f"not on the {len(setup.placement.hosts)} that were asked for",
        )


def check_devices(setup: EngineSetup, ranks: Sequence[Rank]) -> Iterator[Finding]:
    users: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank in ranks:
        if rank.bus_id:
            users[rank.host, rank.bus_id].append(rank.rank)
    crowded = [(place, sharing) for place, sharing in users.items() if len(sharing) > 1]
    if crowded and not setup.share_gpu:
        (host, bus_id), sharing = crowded[0]
        yield Finding.of(
            "duplicate_gpu",
            f"{name_ranks(sharing)} are on one GPU, {bus_id} of {host}",
            advice="run fewer ranks on that host, or add --share-gpu for a functional check",
            ranks=tuple(sharing),
        )


def check_libraries(
    setup: EngineSetup, ranks: Sequence[Rank], required_sha256: str | None
) -> Iterator[Finding]:
    if setup.library_is_required:
        strays = [r for r in ranks if required_sha256 not in [x.sha256 for x in r.libraries]]
        others = {x.path for r in ranks for x in r.libraries if x.sha256 != required_sha256}
        if strays:
            yield _wrong_library(setup, strays)
        elif others:
            yield Finding.of(
                "partial_library",
                f"{setup.library} holds only some of the collectives; "
                f"the others ran in {', '.join(sorted(others))}",
            )
        return
    copies = defaultdict(list)
    for rank in ranks:
        copies[tuple(library.sha256 for library in rank.libraries)].append(rank.rank)
    if len(copies) > 1:
        fewest = min(copies.values(), key=len)
        yield Finding.of(
            "mixed_libraries",
            f"{name_ranks(fewest)} loaded another build of the library than the others",
            severity="warning",
            advice="name one that all hosts see with --library",
            ranks=tuple(fewest),
        )


def _wrong_library(setup: EngineSetup, strays: Sequence[Rank]) -> Finding:
    used = ", ".join(library.path for library in strays[0].libraries) or "an unknown file"
    if setup.library and used == str(setup.library.resolve()):
        used += f" with other contents on {strays[0].host}"
    ranks = tuple(rank.rank for rank in strays)
    return Finding.of(
        "wrong_library",
        f"the calls of {name_ranks(ranks)} are bound to {used}, not to {setup.library}",
        advice="check that it defines these collectives, and that all hosts see the same file",
        ranks=ranks,
    )


def check_world(setup: EngineSetup, world_sizes: Sequence[int]) -> Iterator[Finding]:
    if set(world_sizes) == {1} == {setup.ranks}:
        message = "one rank communicates with nobody: these are local copies"
        yield Finding.of("single_rank", message)
    elif set(world_sizes) == {1} and setup.engine == "mpi":
        yield Finding.of(
            "separate_jobs",
            f"{setup.launcher.name} started {setup.ranks} separate jobs of one rank, "
            f"not one job of {setup.ranks}",
            advice="use the launcher of the MPI that mpi4py loads (see `ringcheck doctor`); "
            "with srun, MPICH needs --mpi=pmi2 and Open MPI --mpi=pmix",
        )
    elif set(world_sizes) != {setup.ranks}:
        odd = next(size for size in world_sizes if size != setup.ranks)
        yield Finding.of(
            "missing_ranks", f"the communicator has {counted(odd, 'rank')}, not {setup.ranks}"
        )
