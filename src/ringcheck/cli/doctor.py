"""`ringcheck doctor`."""

from ringcheck.cli import options

_FORMAT = 1


def doctor(library: options.Library = None, as_json: options.Json = False) -> None:
    """Show what this machine has, and what is missing for each job."""
    import msgspec

    from ringcheck.doctor.checkup import examine
    from ringcheck.doctor.readiness import judge_jobs
    from ringcheck.doctor.screen import render_checkup
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import make_console, print_lines
    from ringcheck.suites.programs import choose_python
    from ringcheck.suites.torch.scopes import SCOPES

    checkup = examine(choose_python(None), SCOPES["smoke"].modules, library)
    jobs = judge_jobs(checkup)
    if as_json:
        print_json({"format": _FORMAT, **msgspec.structs.asdict(checkup), "jobs": jobs})
    else:
        print_lines(render_checkup(checkup, jobs, make_console().width))
