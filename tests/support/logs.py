"""Recorded files, and tables printed as each version of nccl-tests and rccl-tests prints them."""

import re
from pathlib import Path

from ringcheck import read_files
from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.model.explain.lines import Block

RECORDED = Path(__file__).parents[1] / "recorded"
SIZES = (1 << 20, 1 << 22, 1 << 24)

# The columns before the times; their cells; the columns of one placement; what ends a row.
VERSIONS = {
    "2019": ("type redop", "float sum", "time algbw busbw error", "2e-07", ""),
    "2019 all_gather": ("type", "float", "time algbw busbw error", "0e+00", ""),
    "2019 broadcast": ("type root", "float 0", "time algbw busbw error", "0e+00", ""),
    "2019 alltoall": ("type redop", "float", "time algbw busbw error", "0e+00", ""),
    "2022": ("type redop root", "float sum -1", "time algbw busbw #wrong", "0", ""),
    "per iteration": (
        "type redop root",
        "float sum -1",
        "time algbw busbw #wrong i_min i_max i_p99 i_cv%",
        "0 10.00 12.00 12.00 0.50",
        "",
    ),
    "timestamps": (
        "type redop root",
        "float sum -1",
        "time algbw busbw #wrong",
        "0",
        "timestamp=2026-01-02 03:04:05",
    ),
    "rccl choices": (
        "type redop root",
        "float sum -1",
        "time algbw busbw #wrong",
        "0",
        "algo proto nchannels=RING SIMPLE 64",
    ),
}


def recorded(name):
    return (RECORDED / name).read_text()


def explain(content, name="input.log"):
    Path(name).unlink(missing_ok=True)  # ext4 waits for the disk when a file is overwritten
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_files(name)[0]


def codes(file, *severities):
    wanted = severities or ("error", "warning")
    return [finding.code for finding in file.findings if finding.severity in wanted]


def table_parts(version="2022", host="node1", times=(100.0, 200.0, 400.0), ranks=2):
    """The lines before the rows, each row in the pieces that are printed apart, and the rest."""
    lead, lead_cells, half, check, tail = VERSIONS[version]
    tail_names, _, tail_cells = tail.partition("=")
    head = [
        "# Collective test starting: all_reduce_perf",
        f"# nThread 1 nGpus 1 minBytes {SIZES[0]} maxBytes {SIZES[-1]} step: 4(factor) "
        "warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0",
        "# Using devices",
        *(
            f"#  Rank {n:2} Group  0 Pid {70 + n:6} on {host:>10} device {n:2} [0000:1{n}:00] GPU X"
            for n in range(ranks)
        ),
        "#                                   out-of-place                       in-place",
        "#" + _cells(f"size count {lead} {half} {half} {tail_names}"),
    ]
    rates = [size / time / 1e3 for size, time in zip(SIZES, times, strict=True)]
    rows = []
    for size, time, rate in zip(SIZES, times, rates, strict=True):
        cells = _cells(f"{time:.2f} {rate:.2f} {rate:.2f} {check}")
        rows.append([_cells(f"{size} {size // 4} {lead_cells}"), cells, cells + _cells(tail_cells)])
    foot = ["# Out of bounds values : 0 OK", f"# Avg bus bandwidth    : {sum(rates) / 3:g} ", "#"]
    return head, rows, foot


def table(*args, **options):
    head, rows, foot = table_parts(*args, **options)
    return "\n".join([*head, *map("".join, rows), *foot]) + "\n"


def debug(*messages, origin="node1:70:71 [0]"):
    return "".join(f"{origin} NCCL INFO {message}\n" for message in messages)


def warning(message, origin="node1:70:71 [0]"):
    return f"\n{origin} init.cc:12 NCCL WARN {message}\n"


def spelt_out(text):
    """Lines that begin with WARN, INFO or RAISES, as NCCL and Python print them."""
    starts = {
        "WARN": "node1:70:71 [0] init.cc:12 NCCL WARN",
        "INFO": "node1:70:71 [0] NCCL INFO",
    }
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n'
    text = re.sub(r"(?m)^(WARN|INFO)(?= )", lambda match: starts[match[1]], text)
    return re.sub(r"(?m)^RAISES ", traceback, text)


def diagnosed(*texts, **options):
    """What the rules make of the texts, each of which is a file."""
    diagnosis = Diagnosis()
    for number, text in enumerate(texts):
        diagnosis.feed_block(f"{number}.log", Block(1, spelt_out(text)))
    return diagnosis.ranked(**options)


def _cells(words):
    return "".join(f"  {word:>7}" for word in words.split())


# Of each program: redop, root, whether its count is one rank's block, and its factor on n ranks.
PROGRAMS = {
    "all_reduce": ("sum", -1, False, lambda n: 2 * (n - 1) / n),
    "reduce_scatter": ("sum", -1, True, lambda n: (n - 1) / n),
    "sendrecv": ("sum", -1, False, lambda n: 1),
    "reduce": ("sum", 0, False, lambda n: 1),
    "broadcast": ("none", 0, False, lambda n: 1),
    "all_gather": ("none", -1, True, lambda n: (n - 1) / n),
    "alltoall": ("none", -1, True, lambda n: (n - 1) / n),
    "gather": ("none", 0, True, lambda n: (n - 1) / n),
    "scatter": ("none", 0, True, lambda n: (n - 1) / n),
    "hypercube": ("", -1, True, lambda n: 1),
}


def unnamed_table(program, scale=1.0, ranks=4, checked=True):
    """As nccl-tests printed it from 2022 to 2025, without the program's name."""
    op, root, in_blocks, factor = PROGRAMS[program]
    head, _, foot = table_parts(ranks=ranks)
    checks = [checked, checked and program not in ("alltoall", "sendrecv")]
    rows = []
    for size in SIZES:
        time = scale * (50 + size / 1e5)
        rate = size / time / 1e3
        figures = f"{time:.2f} {rate:.2f} {rate * factor(ranks):.2f}"
        halves = " ".join(f"{figures} {'0' if check else 'N/A'}" for check in checks)
        count = size // 4 // (ranks if in_blocks else 1)
        rows.append(_cells(f"{size} {count} float {op} {root} {halves}"))
    return "\n".join([*head[1:], *rows, *foot]) + "\n"
