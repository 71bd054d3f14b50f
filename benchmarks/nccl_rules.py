"""How well the rules fit NCCL's source: our strings that it lacks, and its warnings that we lack.

python benchmarks/nccl_rules.py SOURCE [OLDER_SOURCE ...]

The rules keep old wordings on purpose. A string that none of the sources has is a mistake, or
comes from a release that was not given.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ringcheck.analysis.rules.matching import Matcher
from ringcheck.analysis.rules.rule import NcclSign
from ringcheck.analysis.rules.table import RULES
from ringcheck.model.explain.lines import Block

SUFFIXES = (".c", ".cc", ".cu", ".cuh", ".h")
LITERAL = r'"(?:[^"\\\n]|\\.)*"'
# Adjacent literals, between which a macro may put a name of its own.
TEXT = rf"{LITERAL}(?:[\s\\]*(?:#?\w+[\s\\]*)?{LITERAL})*"
CONVERSION = re.compile(r"%[-+ #0-9.*]*(?:hh?|ll?|z)?([a-zA-Z])")
# Some rules read what a %s holds, so each warning is tried with these in turn.
FILLINGS = ("x", "10.0.0.2<4012>", "Invalid argument", "IBV_WC_RETRY_EXC_ERR")


class Site(NamedTuple):
    path: str
    line: int
    text: str  # the format string


class Source:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / "src" if (folder / "src").is_dir() else folder
        self.files = {
            str(path.relative_to(self.folder)): path.read_text(errors="replace")
            for path in sorted(self.folder.rglob("*"))
            if path.suffix in SUFFIXES and "windows" not in path.name
        }
        texts = [joined(text) for code in self.files.values() for text in re.findall(TEXT, code)]
        self._words = "\n".join([*texts, *self.files])
        self._formats = [text for text in texts if "%s" in text]

    def warnings(self) -> Iterator[Site]:
        for path, code in self.files.items():
            for match in re.finditer(rf"\bWARN\([\s\\]*({TEXT})", code):
                yield Site(path, code.count("\n", 0, match.start()) + 1, joined(match[1]))

    def prints(self, sign: str) -> bool:
        """Whether a string holds `sign`, perhaps once a %s is filled with a name of the source."""
        if sign in self._words or any(re.fullmatch(r"\w+", sign) and sign in c for c in self._code):
            return True
        return any(self._completes(text, sign) for text in self._formats)

    @property
    def _code(self) -> Iterator[str]:
        return iter(self.files.values())

    def _completes(self, text: str, sign: str) -> bool:
        for before in text.split("%s")[:-1]:
            for cut in range(6, len(sign)):
                rest = sign[cut:].removesuffix(" failed")
                if before.endswith(sign[:cut]) and f"\n{rest}" in self._words:
                    return True
        return False


def joined(literals: str) -> str:
    """The value of adjacent C literals. A macro's name between them becomes %s."""
    parts = re.findall(rf"{LITERAL}|\w+", literals)
    text = "".join(part[1:-1] if part.startswith('"') else "%s" for part in parts)
    return text.replace('\\"', '"').replace("\\n", " ")


def has_a_rule(site: Site) -> bool:
    for filling in FILLINGS:
        text = CONVERSION.sub(lambda m, s=filling: s if m[1] in "sm" else "12", site.text)
        line = f"host:7:7 [0] {site.path}:{site.line} NCCL WARN {text}\n"
        if any(hit.rule.code != "library_warning" for hit in Matcher().hits(Block(1, line))):
            return True
    return False


def report_strings(source: Source, older: list[Source]) -> None:
    signs = {sign: rule.code for rule in RULES for sign in rule.signs if isinstance(sign, NcclSign)}
    gone = [sign for sign in signs if not source.prints(sign)]
    print(f"Our strings that {source.folder} lacks: {len(gone)} of {len(signs)}")
    for sign in gone:
        home = next((str(each.folder) for each in older if each.prints(sign)), "no source given")
        print(f"  {signs[sign]:20} {sign!r:60} {f'in {home}' if older else ''}".rstrip())


def report_warnings(source: Source) -> None:
    sites = list(source.warnings())
    unknown = [site for site in sites if not has_a_rule(site)]
    print(f"\nIts warnings that have no rule: {len(unknown)} of {len(sites)}")
    for site in unknown:
        print(f"  {site.path}:{site.line}: {site.text[:120]}")
    most = Counter(site.path for site in unknown).most_common(5)
    print("\nMost are in " + ", ".join(f"{path} ({count})" for path, count in most))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path, nargs="+", metavar="SOURCE")
    sources = [Source(folder) for folder in parser.parse_args().sources]
    for source in sources:
        if next(source.warnings(), None) is None:
            parser.error(f"{source.folder} has no WARN calls, so it is not NCCL's source")
    report_strings(sources[0], sources[1:])
    report_warnings(sources[0])


if __name__ == "__main__":
    main()
