"""Reads who the processes are, and how they ended, from launchers' and programs' own lines."""

import re
from collections.abc import Iterator

from ringcheck.formats.jobs.library_lines import MAX_FACTS
from ringcheck.formats.jobs.printers import who_from, who_printed
from ringcheck.model.explain.lines import Block, Line
from ringcheck.model.explain.processes import Exit, Processes, Statement, Trait, Who

_MAX_CHARACTERS = 2000
_N = r"\d{1,9}"
_HOST = r"(?P<host>[\w.-]{1,255})"
_SIGTERM = -15


def _table(*rows: tuple[str, str]) -> dict[str, re.Pattern[str]]:
    """Each row has the words by which a line is found, and a pattern for that line."""
    return {sign: re.compile(pattern) for sign, pattern in rows}


# Groups are named like the fields of `Who`.
_SIGHTINGS = _table(
    (
        " Pid ",  # nccl-tests
        rf"Rank +(?P<rank>{_N}) (?:Group +\d+ )?Pid +(?P<pid>{_N}) on +{_HOST} device +"
        rf"(?P<device>{_N}) \[(?P<bus>[\w:.]+)\]",
    ),
    ("with PID", rf"rank (?P<rank>{_N}) with PID \d+ on(?: node {_HOST})?"),  # Open MPI
    ("srun: error", rf"srun: error: {_HOST}: tasks? (?P<task>{_N})[\d,-]*:"),
    ("spawned with", rf"process (?P<pid>{_N}) spawned with .*--local.rank=(?P<local_rank>{_N})"),
)
_EXITS = _table(
    (
        "failed (exitcode:",  # torchrun
        rf"exitcode: (?P<status>-?{_N})\) local_rank: (?P<local_rank>{_N}) \(pid: (?P<pid>{_N})",
    ),
    (
        "Exited with exit code",
        rf"{_HOST}: (?:task (?P<task>{_N})|tasks [\d,-]+): Exited with .* (?P<status>{_N})",
    ),
    ("Process name: [[", rf"Process name: \[\[\d+,\d+\],(?P<task>{_N})\]"),  # Open MPI
    ("Process name: [prterun", rf"Process name: \[\S+,(?P<task>{_N})\]"),
    ("terminated with the following", rf"-- Process (?P<local_rank>{_N}) terminated"),  # mp.spawn
)
_STOPPED = _table(
    ("closing signal", rf"Sending process (?P<pid>{_N}) closing signal"),
    ("via signal", rf"Terminating process (?P<pid>{_N}) via signal"),
)
_VERSIONS: dict[Trait, dict[str, re.Pattern[str]]] = {
    "version": _table(
        ("CCL version", r"(?<!, )[NR]CCL version ?:? ?(\d+\.\d+\.\d+)(?![ \d]*comp)")
    ),
    # PyTorch may report the version that it was built with, so these are compared apart.
    "reported version": _table((", NCCL version", r", NCCL version (\d+\.\d+\.\d+)")),
}
# The lines of one entry in torchrun's list of failures.
_FAILURE = _table(
    ("  host      : ", rf" : {_HOST}"),
    ("  rank      : ", rf" : (?P<rank>{_N}) \(local_rank: (?P<local_rank>{_N})\)"),
    ("  exitcode  : ", rf" : (?P<status>-?{_N}) \(pid: (?P<pid>{_N})\)"),
)
_LAST_WORDS = {
    "mpirun": ("mpirun detected that", "noticed that process", "prterun detected that"),
    "mpiexec": ("BAD TERMINATION OF",),
    "srun": ("srun: error: ",),
    "spawn": ("spawn.ProcessExitedException", "spawn.ProcessRaisedException"),
}
# torchrun names one failed process, by which two of them in one log differ.
_AGENTS = _table(
    ("failed (exitcode:", rf"\(pid: (?P<pid>{_N})"),
    ("exits with return code", "exits with"),  # DeepSpeed
)
_ENDS = _table(
    ("orker group", r"worker group successfully finished|group finished \(.*SUCCEEDED"),
    ("exits successfully", r"Process \d+ exits successfully"),  # DeepSpeed
    ("Trainer.fit` stopped", r"stopped: `max_\w+=\d+` reached"),  # Lightning
    ("train_runtime", r"'train_runtime': |train_runtime += "),  # Transformers
    ("[  PASSED  ]", r"\[  PASSED  \] [1-9]"),
    ("All tests passed", r"All tests passed \("),
    (" passed", r"=+ \d+ passed\b(?!.*error).* in [\d.]+s"),
)
_RANK_PREFIX = re.compile(rf"\[rank ?({_N})\]")


class LauncherLines:
    """Adds to `processes` what each block says."""

    def __init__(self, path: str, processes: Processes) -> None:
        self._path = path
        self._found = processes
        self._failures: dict[Who, dict[str, str]] = {}  # the entry that each torchrun is printing
        self._ranks: set[str] = set()

    def feed_block(self, block: Block) -> None:
        found = self._found
        if text := block.text.rstrip():
            found.last_line = (
                block.first + len(block.lines) - max(1, block.text.count("\n", len(text)))
            )
        for at, _ in _matches(block, _ENDS):
            found.end = max(found.end or 0, block.first + at)
            found.closing = block.first + at
        found.launchers |= {
            name for name, signs in _LAST_WORDS.items() if any(map(block.others_with, signs))
        }
        if max(len(found.sightings), len(found.statements), len(found.stopped)) < MAX_FACTS:
            self._read_ranks(block)
            self._read_versions(block)
            self._read_exits(block)

    def _read_ranks(self, block: Block) -> None:
        sightings = self._found.sightings
        if block.mentions("[rank") and (new := set(_RANK_PREFIX.findall(block.text)) - self._ranks):
            for at in block.others_with("[rank"):
                line = block.lines[at]
                if (match := _RANK_PREFIX.search(line)) and match[1] in new:
                    new.remove(match[1])
                    self._ranks.add(match[1])
                    sightings[who_printed(line)._replace(rank=int(match[1]))] = None
        for _, match in _matches(block, _SIGHTINGS):
            who = who_from(match.groupdict())
            sightings[who if who.host else _near(who, match)] = None

    def _read_versions(self, block: Block) -> None:
        for trait, table in _VERSIONS.items():
            for at, match in _matches(block, table):
                statement = Statement(trait, "", match[1], who_printed(match.string))
                evidence = Line.quoting(block.first + at, match.string).evidence(self._path)
                self._found.statements.setdefault(statement, evidence)

    def _read_exits(self, block: Block) -> None:
        found = self._found
        for _, match in _matches(block, _AGENTS):
            found.agents.add(_near(who_from(match.groupdict()), match))
        for _, match in _matches(block, _STOPPED):
            found.stopped.add(_near(who_from(match.groupdict()), match))
        for _, match in _matches(block, _EXITS):
            who = who_from(match.groupdict())
            self._add_exit(_near(who, match), int(match.groupdict().get("status", 1)))
        for _, match in _matches(block, _FAILURE):
            printer = who_printed(match.string)
            entry = self._failures.setdefault(printer, {})
            entry |= match.groupdict()
            if "status" in entry:
                who = who_from(self._failures.pop(printer))
                self._add_exit(who._replace(task=printer.task), int(entry["status"]))

    def _add_exit(self, who: Who, status: int) -> None:
        self._found.sightings[who] = None
        if status == _SIGTERM:
            self._found.stopped.add(who)
        else:
            self._found.exits[Exit(who, status)] = None


def _matches(
    block: Block, table: dict[str, re.Pattern[str]]
) -> Iterator[tuple[int, re.Match[str]]]:
    """In the order of the lines, each with its index."""
    places = sorted((at, sign) for sign in table for at in block.others_with(sign))
    for at, sign in places:
        if match := table[sign].search(block.lines[at][:_MAX_CHARACTERS]):
            yield at, match


def _near(who: Who, match: re.Match[str]) -> Who:
    """An agent speaks of the processes on its own host."""
    printer = who_printed(match.string)
    return (
        who
        if who.host or who.task is not None
        else who._replace(host=printer.host, task=printer.task)
    )
