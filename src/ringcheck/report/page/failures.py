"""Failures with what they printed, rank by rank, and the list of all cases."""

import re
from dataclasses import dataclass

from ringcheck.model.launch.launchers import LAUNCHERS
from ringcheck.model.run.cases import Case
from ringcheck.model.run.result import JobResult, RunResult
from ringcheck.model.units import name_ranks
from ringcheck.report.figures import failures
from ringcheck.report.plain import one_line, plain
from ringcheck.results.logs import Logs

_MAX_SHOWN = 200
_MAX_OUTPUT = 1 << 20  # characters, of all failures together
_MAX_REASON = 200
_DEBUG_ORIGIN = re.compile(r":(\d{1,9}):\d+ \[\d+\] ")  # host:pid:tid [device]
# No program prints this by chance, as it may well print `[0] 1.5` or `3: x`.
_STREAM_TAG = r"\[(?:[^\]\s,]*,)?(\d+)\](?:\[[^\]\s]*\])?<std(?:out|err)>:"


@dataclass(frozen=True)
class Failure:
    case: Case
    log: str
    outputs: dict[str, str]  # by who printed it; "" where that is not known
    output_left_out: bool
    stacks: str | None  # of the ranks of a launch that hung
    command: str | None  # of its launch


def shown_failures(result: RunResult, logs: Logs) -> list[Failure]:
    """Cases that did not run come last, and only those that have something to show."""
    jobs = {job.id: job for job in result.jobs}
    # What belongs to a launch is shown once, with its first failure.
    tails, stacks, commands = dict(logs.tails), dict(logs.stacks), dict(logs.commands)
    room = _MAX_OUTPUT
    cases = [*failures(result), *(case for case in result.cases if case.status == "flaky")]
    running = {(job.suite, id): job for job in result.jobs if job.ended is None for id in job.cases}
    shown: list[Failure] = []
    for case in cases:
        job = jobs.get(case.job or 0) or running.get((case.suite, case.id))
        log = job.log if job else ""
        output = case.output or tails.pop(log, "")
        if case.status == "not_run" and not (output or case.reason):
            continue
        room -= len(output)
        launcher = job.launcher if job and not case.output else None  # a case's own has no tags
        outputs = _by_rank(output, job, launcher) if room >= 0 else {}
        shown.append(
            Failure(
                case,
                log,
                outputs,
                output_left_out=bool(output) and room < 0,
                stacks=stacks.pop(log, None) if case.status == "timed_out" else None,
                command=None if case.rerun else commands.pop(log, None),
            )
        )
        if len(shown) == _MAX_SHOWN:
            break
    return shown


def _by_rank(output: str, job: JobResult | None, launcher: str | None) -> dict[str, str]:
    """Sorts lines by the launcher's prefix or the library's. Ranks that agree share an entry."""
    if not output.strip():
        return {}
    row = LAUNCHERS.get(launcher or "")
    prefix = re.compile(r"\s*" + ((row and row.rank_prefix) or _STREAM_TAG))
    pids: dict[str, list[int]] = {}
    for rank in job.ranks if job else ():
        pids.setdefault(str(rank.pid), []).append(rank.rank)
    printed: dict[int, list[str]] = {}
    rest = []
    for line in plain(output).strip("\n").split("\n"):
        tag = prefix.match(line)
        origin = _DEBUG_ORIGIN.search(line, 0, 200)
        if tag and len(tag[1]) < 8:
            printed.setdefault(int(tag[1]), []).append(line[tag.end() :])
        elif origin and len(pids.get(origin[1], ())) == 1:
            printed.setdefault(pids[origin[1]][0], []).append(line)
        else:
            rest.append(line)
    alike: dict[str, list[int]] = {}
    for number in sorted(printed):
        alike.setdefault("\n".join(printed[number]), []).append(number)
    outputs = {name_ranks(ranks): text for text, ranks in alike.items()}
    return outputs | ({"": "\n".join(rest)} if any(rest) else {})


def case_rows(result: RunResult) -> list[tuple[str, str, str, float | None, str]]:
    """For the table that the browser fills."""
    suites = {name: plain(name) for name in {case.suite for case in result.cases}}
    return [
        (
            case.status,
            plain(case.id),
            suites[case.suite],
            case.seconds and round(case.seconds, 3),
            one_line(case.reason, _MAX_REASON) if case.reason else "",
        )
        for case in result.cases
    ]
