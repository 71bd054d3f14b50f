"""A prepared benchmark in words, for --dry-run, and as settings, for the record."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ringcheck.bench.request import Bench
from ringcheck.model.launch.command import Command
from ringcheck.model.units import counted, format_size


def bench_settings(bench: Bench) -> dict[str, Any]:
    setup = bench.setup
    return {
        **msgspec.to_builtins(bench.matrix),
        "engine": setup.engine,
        "ranks": setup.ranks,
        "ranks_per_process": setup.ranks_per_process,
        "launcher": setup.launcher.name,
    }


def describe_bench(bench: Bench) -> Iterator[str]:
    setup = bench.setup
    sizes = bench.matrix.sizes(setup.default_max_bytes)
    sharing = " sharing one GPU" if setup.share_gpu else ""
    yield f"engine   {setup.engine} on {counted(setup.ranks, 'rank')}{sharing}"
    if setup.library:
        yield f"library  {setup.library}"
    yield f"sizes    {len(sizes)}, from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    for cases, command in bench.commands():
        yield from (f"case     {case}" for case in cases)
        yield from describe_command(bench, command)


def describe_command(bench: Bench, command: Command) -> Iterator[str]:
    for launched in bench.setup.launcher.wrap(command, bench.setup.placement):
        yield f"command  {launched.shell_line()}"
