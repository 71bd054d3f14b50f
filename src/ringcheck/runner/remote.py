"""Starts a job that may leave this machine: with its couriers, and the files that they carry."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from ringcheck.library.prove.installation import Installation
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import changed_env
from ringcheck.runner.couriers import Couriers
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.job import Launch
from ringcheck.runner.parcels import Parcels, named_files
from ringcheck.runner.reach import Reach


@asynccontextmanager
async def start_remotely(
    launch: Launch,
    command: Command,
    reach: Reach,
    library: Installation | None,
    directory: RunDirectory,
) -> AsyncIterator[None]:
    """Leaving the block ends the job. `SetUpError` then replaces any failure that a host caused."""
    folders = [*filter(None, [launch.folder])]
    named = named_files(changed_env(command.env), directory.path, launch.folder)
    own = [*folders, *named]
    roots = [*own, *(folder.resolve() for folder in folders)]  # as pytest is told of its cache
    parcels = Parcels(roots, own, folders, named)
    if library:
        outputs = [*folders, library.reports(launch.id)]
        parcels = Parcels([*roots, library.folder], [*own, *library.files], outputs, named)
        reach = replace(reach, needs=(*reach.needs, library.path))
    couriers = launch.couriers = Couriers(reach, parcels, command, has_witness=bool(library))
    may_blame = False  # an interrupted or refused run is in a hurry, and has its reason
    try:
        async with couriers.serve(launch.log_path, launch.ask_to_stop) as attended:
            await launch.start(attended)
            try:
                yield
                may_blame = True
            except Exception as error:
                may_blame = not isinstance(error, UsageError | OSError)
                raise
            finally:
                await launch.stop()
    finally:
        if may_blame:
            await couriers.blame_hosts(failed=launch.status != 0)
