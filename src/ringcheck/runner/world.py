"""Whether the processes of a launch form the one job that was asked for."""

from collections.abc import Iterable

from ringcheck.host.mpi import FLAVOURS, MpiFlavour
from ringcheck.launch.launchers import Launcher, all_launchers
from ringcheck.library.find.linking import Linking
from ringcheck.model.launch.hello import Hello
from ringcheck.model.launch.placement import Placement
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted


def check_hosts(
    launcher: Launcher, placement: Placement, hosts: Iterable[str], remote: bool
) -> Finding | None:
    """Returns a finding if ranks that were to leave this machine use too few hosts."""
    used = list(dict.fromkeys(hosts))
    wanted = len(placement.hosts) or min(launcher.nodes or 0, placement.processes)
    if not remote or len(used) >= wanted:
        return None
    return Finding.of(
        "missing_hosts",
        f"the ranks run on {counted(len(used), 'host')} ({', '.join(used)}), "
        f"not on the {wanted} that were asked for",
    )


def check_world(launcher: Launcher, ranks: int, size: int, *, is_mpi: bool) -> Finding | None:
    """Returns a finding if the library counts another number of ranks than were started."""
    if size == ranks:
        return None
    if size == 1 and is_mpi:
        return _separate_jobs(launcher, ranks)
    return Finding.of("missing_ranks", f"the communicator has {counted(size, 'rank')}, not {ranks}")


def check_linking(
    launcher: Launcher, ranks: int, hello: Hello, libraries: Iterable[str], *, one_joined: bool
) -> Finding | None:
    """Returns a finding if a rank has loaded an MPI that cannot join the launcher's job.

    `one_joined` says that an MPI has already counted all the ranks.
    """
    linking = Linking(dict.fromkeys(libraries))
    # PyTorch may be linked to an MPI that it never starts.
    if linking.find(r"libtorch.*") or (one_joined and len(linking.mpis) == 1):
        return None
    for mpi in linking.mpis:
        if not launcher.can_start(mpi, linking, hello.variables):
            return _separate_jobs(launcher, ranks, mpi)
    return None


def _separate_jobs(launcher: Launcher, ranks: int, mpi: MpiFlavour | None = None) -> Finding:
    """`mpi` is the one that cannot join, where that is known."""
    message = f"{launcher.name} started {ranks} separate jobs of one rank, not one job of {ranks}"
    advice = launcher.mpi_advice
    if mpi:
        message += f": the tests load {FLAVOURS[mpi].title}, which cannot join it"
        if not launcher.is_scheduler:
            advice = f"give --launcher {next(x.name for x in all_launchers() if x.mpi == mpi)}"
    return Finding.of("separate_jobs", message, advice=advice)


def silent_hosts(placement: Placement, heard: Iterable[str]) -> list[str]:
    """Returns the hosts from which no rank called in, unless hosts go by unlisted names."""
    listed = {name.partition(".")[0]: name for name, _ in placement.hosts}
    known = {name.partition(".")[0] for name in heard}
    if not known or not known <= listed.keys():
        return []
    return [name for short, name in listed.items() if short not in known]
