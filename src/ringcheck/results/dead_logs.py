"""Tells the log of a launch that died before its results from a file that was never one."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ringcheck.formats.stream import TextStream
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding, first_error

_LOG_ENDINGS = (".log", ".out", ".err", ".stdout", ".stderr", ".o#", ".e#", ".jsonl")
_RESULT_ENDINGS = (".txt", ".xml", ".json", ".csv")  # empty, such a file lacks its results
_NEVER_A_LOG = re.compile(
    r"(?i)^\.|^(readme|notes?|license|makefile|host(s|file))(\.|$)|"
    r"\.(md|rst|html|pdf|png|svg|jpe?g|sh|sbatch|slurm|py|ipynb|ya?ml|toml|conf|patch|diff)$"
)
_ERROR_STREAM = re.compile(r"(?<![a-z])(std)?err(?:or)?(?![a-z])|(?<=\.)e(?=\d+$)")


class DeadLog(NamedTuple):
    why: str  # begins with the file's path
    is_certain: bool  # if not, it only has the name of a log, and text that is not known


def dead_log(file: ExplainedFile, endings: Collection[str] = ()) -> DeadLog | None:
    """Returns None for a file that holds results, or is plainly not the output of a launch.

    A pipe counts as a log, and so does a file whose name ends like a log's or in one of `endings`.
    """
    path, ending = Path(file.path), ending_of(file.path)
    if file.benchmarks or file.cases or _NEVER_A_LOG.search(path.name):
        return None
    if error := first_error(file.findings) or _unfinished(file):
        return DeadLog(f"{file.path}: {error}", is_certain=True)
    if file.is_recognised or _is_error_stream_of_another(path):
        return None
    is_log = has_log_name(path) or ending in endings or not path.is_file()
    if (is_log or ending in _RESULT_ENDINGS) and _is_blank(path):
        return DeadLog(f"{file.path} is empty", is_certain=True)
    return DeadLog(f"{file.path} holds no results", is_certain=False) if is_log else None


def denying_a_pass(file: ExplainedFile, dead: DeadLog | None) -> ExplainedFile:
    """The file, with a finding that keeps other files from passing without it."""
    if dead is None or file.verdict == "failed":
        return file
    advice = "if it is the log of a launch, run that again; if not, leave it out"
    finding = Finding.of(NOTHING_TESTED, dead.why, advice=advice, evidence=Evidence(file.path))
    return replace(file, findings=(*file.findings, finding))


def has_log_name(path: Path) -> bool:
    return ending_of(path.name) in _LOG_ENDINGS or path.name in ("stdout", "stderr")


def ending_of(path: str) -> str:
    """`.log` for `a.log.3.gz`, and `.o#` for PBS's `job.o17`."""
    name = re.sub(r"(\.\d+)*(\.gz)?$", "", Path(path).name.lower())
    return re.sub(r"\d+", "#", Path(name).suffix)


def _unfinished(file: ExplainedFile) -> str | None:
    return next((each.message for each in file.findings if each.code == "init_unfinished"), None)


def _is_error_stream_of_another(path: Path) -> bool:
    """`7.err` beside `7.out` is no launch of its own, and is empty if all went well."""
    names = [_ERROR_STREAM.sub(word, path.name) for word in (r"\1out", "log", "txt", "o", "output")]
    if _ERROR_STREAM.fullmatch(path.suffix[1:]):  # as after `> $log 2> $log.err`
        names.append(path.stem)
    return any(name != path.name and path.with_name(name).is_file() for name in names)


def _is_blank(path: Path) -> bool:
    with suppress(OSError, UsageError):
        if path.is_file() and path.stat().st_size < 1 << 12:
            with path.open("rb") as file:
                texts = [block.text for block in TextStream(file, str(path))]
            # A binary file has no text either, but gzip makes some bytes out of none.
            is_text = texts or path.suffix == ".gz" or not path.read_bytes().strip(b"\0")
            return bool(is_text) and not "".join(texts).strip()
    return False
