"""The proof for ranks that report by themselves which files their calls are bound to."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ringcheck.model.digest import file_sha256
from ringcheck.model.launch.machine import Rank
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import name_ranks


def check_libraries(ranks: Sequence[Rank], required: Path | None) -> Finding | None:
    """Returns a finding unless all ranks use the required file, or without one, the same file."""
    if required is None:
        return _check_alike(ranks)
    sha256 = file_sha256(required)
    if sha256 is None:  # which would equal the hash that the ranks could not take either
        message = f"{required} cannot be read any more, so nothing shows that the ranks loaded it"
        return Finding.of("wrong_library", message, advice="name a file that stays as it is")
    if strays := [r for r in ranks if sha256 not in [each.sha256 for each in r.libraries]]:
        return _wrong_library(required, strays)
    if others := {each.path for r in ranks for each in r.libraries if each.sha256 != sha256}:
        return Finding.of(
            "partial_library",
            f"{required} holds only some of the collectives; "
            f"the others ran in {', '.join(sorted(others))}",
        )
    return None


def _check_alike(ranks: Sequence[Rank]) -> Finding | None:
    copies = defaultdict(list)
    for rank in ranks:
        copies[tuple(library.digests for library in rank.libraries)].append(rank.rank)
    if len(copies) == 1:
        return None
    fewest = min(copies.values(), key=len)
    return Finding.of(
        "mixed_libraries",
        f"{name_ranks(fewest)} loaded another build of the library than the others",
        severity="warning",
        advice="name one that all hosts see with --library",
        ranks=fewest,
    )


def _wrong_library(required: Path, strays: Sequence[Rank]) -> Finding:
    used = ", ".join(library.path for library in strays[0].libraries) or "an unknown file"
    if used == str(required.resolve()):
        used += f" with other contents on {strays[0].host}"
    ranks = [rank.rank for rank in strays]
    return Finding.of(
        "wrong_library",
        f"the calls of {name_ranks(ranks)} are bound to {used}, not to {required}",
        advice="check that it defines these collectives, and that all hosts see the same file",
        ranks=ranks,
    )
