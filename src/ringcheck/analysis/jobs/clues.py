"""What one file contributes to the diagnosis of its job."""

from dataclasses import dataclass, field

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.model.explain.processes import Processes
from ringcheck.model.explain.progress import CallLog, Dump, Standing


@dataclass
class Clues:
    path: str
    messages: Diagnosis = field(default_factory=Diagnosis)
    processes: Processes = field(default_factory=Processes)
    watchdog: list[tuple[int, Standing]] = field(default_factory=list)  # each with its rank
    calls: list[CallLog] = field(default_factory=list)
    dump: Dump | None = None
    has_rows: bool = False
    last_row: int | None = None  # the line of it, if the file's benchmarks all ran to their end
