"""Judges whether the ranks took their GPU kernels from the archives of the named build."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ringcheck.model.launch.kpack import KernelSource, read_kernel_source, searched_archives
from ringcheck.model.launch.machine import KernelArchive, Rank, hash_archives
from ringcheck.model.run.findings import Finding

_MAX_BUILD_SECONDS = 600  # between the writing of a build's archives and of its library


def check_kernels(
    library: Path, own: Sequence[KernelArchive], ranks: Iterable[Rank]
) -> Iterator[tuple[str, Finding]]:
    """Yields findings, each with the file at fault. The ranks' calls went to `library`."""
    known = {name for archive in own for name in (archive.sha256, archive.path)}
    for rank in ranks:
        used = [archive for each in rank.libraries for archive in each.kernels]
        if strays := [each.path for each in used if (each.sha256 or each.path) not in known]:
            why = f"takes GPU kernels from {strays[0]}, which differs from the archives"
        elif own and not used:
            why = "finds none of the kernel archives"
        else:
            continue
        finding = Finding.of(
            "wrong_library",
            f"rank {rank.rank} (process {rank.pid} on {rank.host}) {why} of {library}",
            advice="give every host and every copy of the library the build's .kpack files, "
            "and let no test or script name others in ROCM_KPACK_PATH or its _PREFIX",
            ranks=(rank.rank,),
        )
        yield strays[0] if strays else ".kpack", finding
    if old := _older_than(library, own):
        message = f"{old} is older than {library}, so it may hold the kernels of an earlier build"
        yield old, Finding.of("old_kernels", message)


def check_engine_kernels(
    library: Path, env: Mapping[str, str], ranks: Iterable[Rank]
) -> list[Finding]:
    """Checks ranks that opened `library` themselves, against what `env` finds on this machine."""
    own = hash_archives(searched_archives(library, env))
    findings = list(dict(check_kernels(library, own, ranks)).values())
    if not own and (source := read_kernel_source(library.resolve())):
        findings.append(no_kernels(library, source))
    return findings


def no_kernels(library: Path, source: KernelSource) -> Finding:
    """For a library that names archives and has none. Tests of its host code can still pass."""
    message = f"{library} has no archive at {source.search_paths[0]}, so its kernels are not proven"
    return Finding.of("no_kernels", message)


def _older_than(library: Path, archives: Iterable[KernelArchive]) -> str | None:
    """Nothing in an archive ties it to one build, so only its age shows that it was left behind."""
    with suppress(OSError):
        limit = library.stat().st_mtime - _MAX_BUILD_SECONDS
        return next((a.path for a in archives if os.path.getmtime(a.path) < limit), None)  # noqa: PTH204
    return None
