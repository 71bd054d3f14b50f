"""The lines around the rows of a table. None of them needs its `#` or a known prefix."""

import re
from collections.abc import Callable
from dataclasses import replace as replace_field
from functools import lru_cache

from msgspec.structs import replace

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.columns import layout_of
from ringcheck.formats.perf.draft import Sweep
from ringcheck.formats.perf.jobs import Jobs, Stage
from ringcheck.formats.perf.names import collective_of, version_of
from ringcheck.formats.perf.unnamed import names_in
from ringcheck.model.bench.benchmarks import Timing
from ringcheck.model.explain.lines import Line
from ringcheck.model.launch.machine import Rank

Handler = Callable[[Jobs, re.Match[str], str | None, Line], None]

_N = r"\d{1,20}"
_LATER_GROUP = re.compile(r"\sGroup\s+[1-9]")
_SETTING = re.compile(rf"(warmup ?[iI]ters|agg iters|iters|graph):\s+({_N})")


def _version(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    draft = jobs.advance(Stage.VERSION, source, line).draft
    draft.engine = match[1]
    draft.library_version = version_of(int(match[2])) if match[2] else None


def _name(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    jobs.advance(Stage.NAME, source, line).draft.collective = collective_of(match[1])


def _conclusion(jobs: Jobs, match: re.Match[str], _source: str | None, _line: Line) -> None:
    if jobs.newest and jobs.newest.draft.collective is None:
        jobs.newest.draft.collective = collective_of(match[1])


def _command(jobs: Jobs, match: re.Match[str], _source: str | None, _line: Line) -> None:
    jobs.programs |= names_in(match[0])


def _settings(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    draft = jobs.advance(Stage.SETTINGS, source, line).draft
    draft.sweep = Sweep(int(match[1]), int(match[2]), int(match[3]), match[4] == "factor")
    draft.timing = _timing(match[5])


@lru_cache(maxsize=64)
def _timing(settings: str) -> Timing:
    values = {name[:4]: int(value) for name, value in _SETTING.findall(settings)}
    return Timing(
        iters=values.get("iter"),
        warmup_iters=values.get("warm"),
        graph_launches=values.get("grap"),
    )


def _rank(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    number = int(match["rank"])
    job = jobs.advance(
        Stage.RANKS,
        source,
        line,
        lambda job: job.stage <= Stage.RANKS and number not in job.draft.ranks,
    )
    job.draft.ranks[number] = _placed_rank(*match.groups())
    job.draft.in_groups |= bool(_LATER_GROUP.search(match[0]))


@lru_cache(maxsize=1024)
def _placed_rank(
    rank: str, pid: str | None, host: str, index: str, bus_id: str, device: str
) -> tuple[Rank, int]:
    name = " ".join(device.split()) or None
    placed = Rank(rank=int(rank), host=host, pid=int(pid or 0), device=name, bus_id=bus_id)
    return placed, int(index)


def _reduced(jobs: Jobs, match: re.Match[str], source: str | None, _line: Line) -> None:
    if job := jobs.current(source):
        for draft in (other.draft for other in jobs.open if other is job or other.overlaps):
            draft.reduced_max_bytes = int(match[1])
            draft.sweep = draft.sweep and replace_field(draft.sweep, largest=int(match[1]))


def _library(jobs: Jobs, match: re.Match[str], source: str | None, _line: Line) -> None:
    if job := jobs.current(source):
        job.draft.library_version = job.draft.library_version or match[2]
        if match[1] == "R":
            job.draft.engine = "rccl-tests"


def _rccl(jobs: Jobs, _match: re.Match[str], source: str | None, _line: Line) -> None:
    if job := jobs.current(source):
        job.draft.engine = "rccl-tests"


def _placements(jobs: Jobs, match: re.Match[str], _source: str | None, _line: Line) -> None:
    jobs.in_place_only = "out-of-place" not in match.string


def _header(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    job = jobs.advance(Stage.HEADER, source, line)
    job.layout = layout_of(tuple(match[0].split()), jobs.in_place_only)
    jobs.in_place_only = False
    if job.layout:
        job.draft.deviations = job.layout.deviations
        if job.layout.cpu_time:
            job.draft.timing = replace(job.draft.timing, cpu_time=True)


def _check(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    failed = int(match[1]) > 0 or match[2] == "FAILED"
    draft = jobs.advance(Stage.CHECK, source, line).draft
    if failed or match[2]:
        draft.out_of_bounds = failed, line


def _average(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    if jobs.after_nvshmem and not jobs.open:
        return
    draft = jobs.advance(Stage.AVERAGE, source, line).draft
    draft.average = figure(match[1]), line
    if match[2]:
        draft.fail("the average bus bandwidth is below NCCL_TESTS_MIN_BW", line)


def _nvshmem(jobs: Jobs, _match: re.Match[str], _source: str | None, _line: Line) -> None:
    jobs.after_nvshmem = True


def _usage(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    named = match.groupdict().get("program")
    if not named and jobs.newest and jobs.newest.draft.printed_usage:
        return
    draft = jobs.begin(source, line).draft
    jobs.open.pop()  # it prints nothing more, so a later table is another run's
    draft.collective = collective_of(named) if named else None
    draft.printed_usage = True
    draft.fail("it printed its usage text and ran nothing", line)


def _failure(jobs: Jobs, match: re.Match[str], source: str | None, line: Line) -> None:
    job = jobs.current(source) or jobs.newest
    # After a footer that was in order, this is the next run, failing before its first line.
    if job is None or (
        job.stage is Stage.AVERAGE and job.draft.invocation().benchmark.verdict == "ok"
    ):
        job = jobs.begin(source, line)
    job.draft.fail(" ".join(match[0].split())[:200], line)


def _death(jobs: Jobs, match: re.Match[str], _source: str | None, line: Line) -> None:
    if jobs.newest in jobs.open:
        jobs.open[-1].draft.fail(match[0].strip()[:200], line)


# A word that the line must hold, which is quick to test; its pattern; what it means.
_LINES: tuple[tuple[str, str, Handler], ...] = (
    (
        "Rank",
        rf"\bRank\s+(?P<rank>{_N})\s+(?:Group\s+{_N}\s+)?(?:Pid\s+({_N})\s+)?on\s+(?P<host>\S+)\s+"
        rf"device\s+({_N})\s+\[([^\]]*)\](.*)",
        _rank,
    ),
    ("-tests", rf"\b([nr]ccl-tests)\s+version\s(?:.*library=({_N}))?", _version),
    ("starting:", r"Collective\s+test\s+starting:\s+(\S+)", _name),
    ("concluded:", r"Collective\s+test\s+concluded:\s+(\S+_perf)", _conclusion),
    (
        "nThread",
        rf"minBytes:?\s+({_N})\s+maxBytes:?\s+({_N})\s+step:\s+({_N})\((\w+)\)(.*)",
        _settings,
    ),
    ("in-place", r"^\W*(?:out-of-place|in-place)|\s\sin-place|out-of-place\s", _placements),
    ("busbw", r"\b(?:size\s+count|bytes\s+N)\s+type\s.*", _header),
    ("size(B)", r"size\(B\)\s+type\s", _nvshmem),
    ("&&&& PERF", "&&&& PERF", _nvshmem),
    ("bounds", rf"Out\s+of\s+bounds\s+values\s*:\s*({_N})\s*(OK|FAILED)?", _check),
    ("bandwidth", r"Avg\s+bus\s+bandwidth\s*:\s*([^\s`]+)\s*(FAILED)?", _average),
    ("Reducing", rf"Reducing\s+maxBytes\s+to\s+({_N})", _reduced),
    ("CCL version", r"\b([NR])CCL version\s*:?\s*(\d+\.\d+\.\d+)", _library),
    ("rccl-tests:", "rccl-tests: Version", _rccl),
    ("asterisks", "Errors with asterisks", _rccl),
    ("USAGE:", r"USAGE: (?P<program>\S+_perf)", _usage),
    ("--nthreads", r"\[-t,--nthreads <", _usage),
    (
        "Test ",
        r"Test (?:(?:NCCL|CUDA|HIP) failure \S+:\d|failure \S+\.c\w*:\d|timeout \(\d).*",
        _failure,
    ),
    ("GPUs", r"Invalid number of GPUs: \d.*|The number of requested GPUs \(.*", _failure),
    ("invalid size", r"invalid sizes? (?:specified )?for '\w+ytes'.*", _failure),
    ("exited on signal", r"(?:process )?rank \d+ .*exited on signal.*", _death),
    ("exited with non-zero", r"one or more processes exited with non-zero status", _death),
    ("BAD TERMINATION", r"BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES", _death),
    ("srun: error", r"\btasks? [\d,-]+: .*", _death),
    ("CANCELLED AT", r"(?:JOB|STEP) \S+ ON \S+ CANCELLED AT[^*]*", _death),
    ("Segmentation fault", r"Segmentation fault", _death),
    ("(core dumped)", r"\w+\s+\(core dumped\)", _death),
    ("_perf", r"\b\w{1,40}_perf", _command),
)
_COMPILED = tuple((word, re.compile(pattern), handler) for word, pattern, handler in _LINES)

# Text without any of these begins no run.
OPENING_WORDS = tuple(word for word, _, handler in _LINES if handler not in (_death, _library))


def tells_of_death(text: str) -> bool:
    """Whether a launcher or a shell says here that the program was ended."""
    known = recognise(text)
    return known is not None and known[0] is _death


@lru_cache(maxsize=4096)
def recognise(text: str) -> tuple[Handler, re.Match[str]] | None:
    for word, pattern, handler in _COMPILED:
        if word in text and (match := pattern.search(text)):
            return handler, match
    return None
