"""Whether the processes of a launch form the one job that was asked for."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from ringcheck.host.launchers.mpi import FLAVOUR_NAMES
from ringcheck.library.find.linking import Linking
from ringcheck.model.launch.placement import Placement
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.suites.suite import Team, World

_CURE = (
    "choose the --launcher of the MPI that the tests load; "
    "with srun, MPICH needs --mpi=pmi2 and Open MPI --mpi=pmix"
)


class Hello(Struct, frozen=True):
    size: int  # of the job, as its launcher tells it
    host: str
    node: str | None  # Slurm's name for the host
    pid: int
    variables: frozenset[str]  # those by which an MPI library finds its launcher

    def place(self, team: Team) -> str:
        return (team.launcher.name == "srun" and self.node) or self.host


def check_hosts(team: Team, placement: Placement, hellos: Mapping[int, Hello]) -> Finding | None:
    wanted = len(placement.hosts) or min(team.launcher.nodes or 1, placement.processes)
    used = sorted({hello.place(team) for hello in hellos.values()})
    if not team.remote or len(used) >= wanted:
        return None
    return Finding.of(
        "missing_hosts",
        f"the ranks ran on {counted(len(used), 'host')} ({', '.join(used)}), not {wanted}",
    )


def check_world(team: Team, ranks: int, hello: Hello, world: World) -> Finding | None:
    launcher = team.launcher.name
    separate = f"{launcher} started {ranks} separate jobs of one rank, not one job of {ranks}"
    if ranks == 1 or world.size == ranks:
        return None
    if world.size == 1:
        return Finding.of("separate_jobs", separate, advice=_CURE)
    if world.size:
        message = f"MPI_COMM_WORLD has {counted(world.size, 'rank')}, not {ranks}"
        return Finding.of("missing_ranks", message)
    linking = Linking(dict.fromkeys(world.libraries))
    # PyTorch may be linked to an MPI that it never starts.
    if not linking.mpi or linking.find(r"libtorch.*") or _can_join(linking, hello.variables, team):
        return None
    message = f"{separate}: the tests load {FLAVOUR_NAMES[linking.mpi]}, which cannot join it"
    return Finding.of("separate_jobs", message, advice=_CURE)


def _can_join(linking: Linking, variables: Collection[str], team: Team) -> bool:
    """Whether the launcher speaks a protocol that this MPI may know."""
    pmix, pmi = (any(name.startswith(kind) for name in variables) for kind in ("PMIX_RANK", "PMI_"))
    in_slurm = team.launcher.name == "srun"
    if linking.mpi == "openmpi":  # up to version 4 it can be built for Slurm's PMI
        return pmix or (pmi and in_slurm and bool(linking.find(r"libopen-rte.*")))
    if pmix and linking.find(r"libpmix\..*"):
        return True
    return pmi or (in_slurm and bool(linking.find(r"libpmi\..*")))
