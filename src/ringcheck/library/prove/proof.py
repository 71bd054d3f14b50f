"""Judges what the witnesses of a job saw: did the library that was named serve the calls?"""

import functools
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from ringcheck.host.tools import NoAnswerError
from ringcheck.library.find.versions import library_version
from ringcheck.library.inject.injection import ALIAS_FILE, Injection
from ringcheck.library.prove.kernels import check_kernels, no_kernels
from ringcheck.library.symbols import defines_function, strings_with
from ringcheck.model.digest import file_sha256
from ringcheck.model.launch.machine import KernelArchive, Library, Rank
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import name_ranks


class _Process(Struct):
    pid: int
    rank: int | None
    bindings: list[tuple[str, str, str]]  # caller, callee, function


class _Report(Struct):
    """Of one witness, as `ranks/witness` writes it."""

    host: str
    rank: int
    processes: list[_Process]
    programs: list[str]
    loaded: list[str]
    unwatched: dict[str, int]
    archives: dict[str, list[str]]  # by library: the files that its GPU kernels may come from
    sha256: dict[str, str | None]  # empty if the witness was killed


@dataclass
class Proof:
    ranks: list[Rank] = field(default_factory=list)  # each process that bound calls
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)  # by code and file
    watched: set[int] = field(default_factory=set)  # the ranks that ringcheck started
    served: set[int] = field(default_factory=set)  # those with calls bound to the library
    unreported: set[int] = field(default_factory=set)  # of one job: their reports never came

    def expect(self, ranks: Iterable[int]) -> None:
        """Notes the ranks that are known to have started, whether or not they have reported."""
        self.unreported = set(ranks) - self.watched
        self.watched |= self.unreported

    def add(self, other: "Proof") -> None:
        """Takes in what another job showed, but not its processes or their lost reports."""
        self.findings = other.findings | self.findings
        self.watched |= other.watched
        self.served |= other.served

    def note(self, file: str, finding: Finding) -> None:
        """Keeps the first finding of each code about a file."""
        self.findings.setdefault((finding.code, file), finding)

    def findings_for(self, injection: Injection, *, must_serve: bool) -> list[Finding]:
        """Returns the findings. With `must_serve`, as for a pass, an idle library is one too."""
        findings, idle = list(self.findings.values()), self.watched - self.served
        excused = not must_serve or any(finding.severity == "error" for finding in findings)
        if excused or (self.served and not idle):
            return findings
        who = f"no call of {name_ranks(idle)}" if self.served else "no call"
        message = f"{who} was bound to {injection.path}, so it was not tested"
        return [*findings, Finding.of("library_unused", message, ranks=sorted(idle))]


class Examiner:
    """Reads each file at most once in a run. Its methods block."""

    def __init__(self, injection: Injection) -> None:
        self._injection = injection
        self._interface = injection.interface
        self._library = functools.cache(self._describe)
        self._is_copy = functools.cache(self._holds_a_copy)
        self._is_stub = functools.cache(self._holds_stubs)

    def examine(self, reports: Path) -> Proof:
        proof = Proof()
        for file in sorted(reports.glob("*.json")):
            report = msgspec.convert(json.loads(file.read_bytes()), _Report)
            proof.watched.add(report.rank)
            for process in report.processes:
                self._examine_process(report, process, proof)
            self._examine_embedded(report, proof)
            self._examine_unwatched(report, proof)
        proof.ranks.sort(key=lambda rank: (rank.rank, rank.pid))
        wanted = self._injection
        served = [rank for rank in proof.ranks if self._is_wanted(rank.libraries[0])]
        for path, finding in check_kernels(wanted.path, wanted.library.kernels, served):
            proof.note(path, finding)
        if served and wanted.kernels and not wanted.kernels.archives:
            proof.note(str(wanted.path), no_kernels(wanted.path, wanted.kernels.source))
        return proof

    def _examine_process(self, report: _Report, process: _Process, proof: Proof) -> None:
        wanted = self._injection
        rank = report.rank if process.rank is None else process.rank
        used: dict[str, Library] = {}
        for caller, callee, function in process.bindings:
            if function not in wanted.functions and not self._is_copy(callee):
                continue  # such as a plugin's entry point
            library = self._library(callee, report.sha256.get(callee))
            if self._is_wanted(library):
                if caller not in wanted.dependencies:  # which come with it, used or not
                    proof.served.add(report.rank)
            elif callee not in wanted.dependencies or (
                function in wanted.functions and caller != wanted.library.path
            ):
                where = f"rank {rank} (process {process.pid} on {report.host})"
                proof.note(callee, self._wrong(library, caller, function, where, rank))
            else:
                message = f"{wanted.path} leaves some of the calls to {callee}"
                proof.note(callee, Finding.of("partial_library", message))
            archives = (KernelArchive(x, report.sha256.get(x)) for x in report.archives[callee])
            used[callee] = msgspec.structs.replace(library, kernels=tuple(archives))
        if used:
            libraries = tuple(sorted(used.values(), key=lambda x: not self._is_wanted(x)))
            proof.ranks.append(
                Rank(rank=rank, host=report.host, pid=process.pid, libraries=libraries)
            )

    def _is_wanted(self, library: Library) -> bool:
        wanted = self._injection.library
        return library.sha256 == wanted.sha256 if library.sha256 else library.path == wanted.path

    def _wrong(self, won: Library, caller: str, function: str, where: str, rank: int) -> Finding:
        wanted = self._injection
        if won.path == wanted.library.path:
            why = "the file has other contents there, or was rebuilt during the run"
            advice = "name a file that all hosts share, and that stays as it is"
        elif wanted.method == "none":
            why, advice = "injection is off, and the loader chose that copy", "leave --inject out"
        elif function not in wanted.functions:
            why, advice = f"{wanted.path.name} lacks that function", "test a build that has it"
        elif caller == won.path:
            why = "it was opened by its path and called through that handle"
            advice = f"put {Path(won.path).parent} on LD_LIBRARY_PATH, so that ringcheck knows it"
        else:
            why = f"{caller} found that copy first"
            advice = "keep LD_PRELOAD in child processes, and use --inject preload"
        message = f"{function} of {where} is bound to {won.label}, not to {wanted.path}: {why}"
        return _wrong_library(message, advice, rank)

    def _examine_embedded(self, report: _Report, proof: Proof) -> None:
        """Looks for a copy that is linked in, since calls to it never reach the loader."""
        wanted = self._injection
        spared = {wanted.library.path, *wanted.dependencies}
        spared |= {  # the loader gave its calls to another file after all
            caller
            for process in report.processes
            for caller, callee, function in process.bindings
            if function == self._interface.hallmark and caller != callee
        }
        for path in (*report.programs, *report.loaded):
            if path in spared or re.fullmatch(self._interface.file_name, Path(path).name):
                continue
            if self._is_copy(path, path in report.programs) and not self._forwards(path, report):
                why = f"its own copy serves its calls, not {wanted.path}"
                advice = "link it to the shared library"
                proof.note(
                    path, _wrong_library(f"{path} is statically linked: {why}", advice, report.rank)
                )

    def _forwards(self, path: str, report: _Report) -> bool:
        """Says whether a file has only stubs that look the functions up, as JAX's have."""
        looked_up = any(
            caller == callee or Path(caller).match(ALIAS_FILE.format("*"))
            for process in report.processes
            for caller, callee, _ in process.bindings
        )
        return looked_up and self._is_stub(path)

    def _examine_unwatched(self, report: _Report, proof: Proof) -> None:
        for path, pid in report.unwatched.items():
            library = self._library(path, report.sha256.get(path))
            if not self._is_wanted(library) and path not in self._injection.dependencies:
                message = (
                    f"process {pid} on {report.host} loaded {path}, not {self._injection.path}: "
                    "it was started without the LD_* variables, or closed the loader's file"
                )
                advice = "pass the environment on to the processes that tests start"
                proof.note(path, _wrong_library(message, advice, report.rank))

    def _holds_a_copy(self, path: str, is_program: bool = False) -> bool:
        text = self._interface.text if is_program else None  # libraries are too many to search
        file = Path(path)
        return file.is_absolute() and (
            defines_function(file, self._interface.hallmark)
            or bool(text and strings_with(file, text))
        )

    def _holds_stubs(self, path: str) -> bool:
        text, name, file = self._interface.text, self._interface.hallmark.encode(), Path(path)
        return bool(text and name in strings_with(file, name) and not strings_with(file, text))

    def _describe(self, path: str, sha256: str | None) -> Library:
        """Describes a library. Its version is that of this machine's file, if that is the same."""
        wanted, version = self._injection, None
        if sha256 == wanted.library.sha256:
            version = wanted.library.version
        elif sha256 and sha256 == file_sha256(Path(path)):
            with suppress(NoAnswerError):
                version = library_version(Path(path), wanted.kind, wanted.env)
        return Library(path=path, sha256=sha256, version=version)


def _wrong_library(message: str, advice: str, rank: int) -> Finding:
    return Finding.of("wrong_library", message, advice=advice, ranks=(rank,))
