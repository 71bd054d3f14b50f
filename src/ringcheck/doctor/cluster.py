"""`doctor` for the hosts of a host file or an allocation."""

import asyncio

from ringcheck.library.find.named import resolve_library
from ringcheck.model.errors import UsageError
from ringcheck.runner.options import LaunchOptions, choose_launcher
from ringcheck.survey.ask import MAX_SECONDS, Survey, Surveyor


def survey_cluster(options: LaunchOptions) -> Survey | None:
    """Returns None where there is only this machine to look at."""
    names = [host.name for host in options.target_hosts()]
    if not names:
        if options.launcher or options.launcher_args:
            raise UsageError("--launcher and --launcher-args need a --hostfile or an allocation")
        return None
    library = resolve_library(options.library)[0] if options.library else None
    launcher = choose_launcher(options).side_by_side(MAX_SECONDS // 2)
    launcher.insist_on_hosts("the allocation")
    return asyncio.run(Surveyor(launcher, library, options.env, MAX_SECONDS).survey(names))
