"""Whether the MPI that a suite's ranks load has joined them into one job."""

from collections.abc import Collection

from ringcheck.host.launchers.mpi import FLAVOUR_NAMES
from ringcheck.launch.launchers import Launcher
from ringcheck.library.find.linking import Linking
from ringcheck.model.launch.hello import Hello
from ringcheck.model.run.findings import Finding
from ringcheck.runner.world import check_world, separate_jobs
from ringcheck.suites.suite import World


def check_joined(launcher: Launcher, ranks: int, hello: Hello, world: World) -> Finding | None:
    """Returns a finding if a rank is in another job than the others, or is bound to be."""
    if ranks == 1:
        return None
    if world.size:
        return check_world(launcher, ranks, world.size, is_mpi=True)
    linking = Linking(dict.fromkeys(world.libraries))
    # PyTorch may be linked to an MPI that it never starts.
    if (
        not linking.mpi
        or linking.find(r"libtorch.*")
        or _can_join(linking, hello.variables, launcher)
    ):
        return None
    cause = f"the tests load {FLAVOUR_NAMES[linking.mpi]}, which cannot join it"
    return separate_jobs(launcher, ranks, cause)


def _can_join(linking: Linking, variables: Collection[str], launcher: Launcher) -> bool:
    """Whether the launcher speaks a protocol that this MPI may know."""
    pmix, pmi = (any(name.startswith(kind) for name in variables) for kind in ("PMIX_RANK", "PMI_"))
    in_slurm = launcher.name == "srun"
    if linking.mpi == "openmpi":  # up to version 4 it can be built for Slurm's PMI
        return pmix or (pmi and in_slurm and bool(linking.find(r"libopen-rte.*")))
    if pmix and linking.find(r"libpmix\..*"):
        return True
    return pmi or (in_slurm and bool(linking.find(r"libpmi\..*")))
