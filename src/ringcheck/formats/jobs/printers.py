"""Who printed a line, as far as the line itself or the name of its file tells."""

import re
from pathlib import PurePath

from ringcheck.formats.prefixes import split_prefix
from ringcheck.model.explain.processes import Who

_MAX_CHARACTERS = 500  # in which a line names its printer
_N = r"\d{1,9}"
_HOST = r"[A-Za-z0-9][\w.-]{0,254}"

# Each group is a field of `Who`. Of two patterns that give one field, the first counts.
_MARKS = tuple(
    map(
        re.compile,
        (
            rf"^\[rank (?P<rank>{_N})\] ",  # ringcheck's own logs
            rf"\[rank(?P<rank>{_N})\]:",  # PyTorch
            rf"(?<![\w.-])(?P<host>{_HOST}):(?P<pid>{_N}):\d+ \[(?P<device>{_N})\] ",  # NCCL
            rf"\[(?P<host>(?!\d+:){_HOST}):(?P<pid>{_N})(?: *:\d+(?::\d+)?)?\]",  # Open MPI, UCX
            rf"\] \[(?P<host>{_HOST}):(?P<pid>{_N}) *:\w+\] +[\w.]+:\d+ +UCX ",
            rf"(?<![\w.-])(?P<host>{_HOST}): Test (?:\w+ failure|timeout)",  # nccl-tests
            rf"(?<![\w.-])(?P<host>{_HOST}) pid (?P<pid>{_N}): Test failure",
            rf"mlx5: (?P<host>{_HOST}): ",
            rf"\d\d:\d\d:\d\d\S* (?P<host>{_HOST}) (?:kernel|[\w-]+\[\d+\]): ",  # syslog
            rf"slurmstepd-(?P<host>{_HOST}): ",
            rf"\((?:\w+ )?(?:rank=(?P<rank>{_N}) )?pid=(?P<pid>{_N})(?:, ip=(?P<host>[\d.]+))?\)",
            rf"(?:\(Worker_|\[[\d: -]{{19}} )TP(?P<local_rank>{_N})[ _\]]",  # vLLM, SGLang
            # PyTorch before 2.2 gives only the rank within a group, which mostly is the default.
            # Later versions mark each line, except that of an uncaught exception.
            rf"^(?!.*what\(\): +\[PG (?!(?:ID )?0 )).*?"
            rf"\[(?:PG [^\]]{{0,100}} )?Rank (?P<rank>{_N})\]",
            # pdsh, with which DeepSpeed starts its hosts
            r"^(?P<host>[a-z][\w.-]{0,254}): (?:\[rank\d|\[\d{4}-\d\d-\d\d |Traceback \()",
            rf"^(?P<label>{_HOST}): ",
        ),
    )
)
_BARE_ORIGIN = re.compile(rf"({_HOST}):({_N}):\d+ \[({_N})\] ")
_LOCAL_RANK = re.compile(rf"(?!rank)[a-z_]+({_N})")  # torchrun's `--tee`: a role and a number
_RANK_IN_PATH = re.compile(rf"(?i)(?:^|[^a-z])rank[._-]?({_N})(?!\d)")
_STREAM = re.compile(r"(?:std(?:out|err)(?:\.log)?|error\.json)(?:\.gz)?")
_TEXTS = ("host", "label")


def who_printed(line: str) -> Who:
    if bare := _BARE_ORIGIN.fullmatch(line):  # by far the commonest, so it is spared the rest
        return Who(bare[1], int(bare[2]), int(bare[3]))
    line = line[:_MAX_CHARACTERS]
    found: dict[str, str] = {}
    source, _ = split_prefix(line.partition("[rank")[0][:200])
    if source and source.isdecimal():
        found["task"] = source[:9]
    elif source and (local := _LOCAL_RANK.fullmatch(source)):
        found["local_rank"] = local[1]
    for mark in _MARKS:
        if match := mark.search(line):
            found = {name: text for name, text in match.groupdict().items() if text} | found
    return who_from(found)


def who_from(groups: dict[str, str]) -> Who:
    """From the groups of a match, of which those count that are named like its fields."""
    return Who._make(
        text if text is None or name in (*_TEXTS, "bus") else int(text)
        for name, text in zip(Who._fields, map(groups.get, Who._fields), strict=True)
    )


def who_wrote(path: str) -> Who:
    """`rank3.log`, mpirun's `rank.3/stdout` and torchrun's `3/stderr.log` each hold one rank."""
    file = PurePath(path)
    name = file.parent.name if is_in_own_folder(path) else file.name
    if match := _RANK_IN_PATH.search(name):
        return Who(rank=int(match[1]))
    return Who(local_rank=int(name[:9])) if is_in_own_folder(path) else Who()


def is_in_own_folder(path: str) -> bool:
    """Whether it is an output stream in a folder that a launcher made for one rank."""
    file = PurePath(path)
    return bool(_STREAM.fullmatch(file.name) and re.fullmatch(r"(?:rank\.)?\d+", file.parent.name))
