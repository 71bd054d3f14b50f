"""The files of one launch, as they travel to and from hosts that do not share the run directory."""

import base64
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

Entry = dict[str, str]  # a path, and the `data` of a file or the target of a `link`

# Such as a graph to read, a debug log, or the start of the names of PyTorch's dumps.
_FILE_VARIABLE = re.compile(r"[NR]CCL_\w+_FILE|TORCH_\w+_TEMP_FILE")
_PLACEHOLDERS = {"%h": r"[\w.-]+", "%p": "[0-9]+"}  # NCCL's, for the host and the process
_RANK_FOLDER = re.compile(r"rank[0-9]+")


class Piece(Struct):
    """Of a file that a process has written."""

    path: bytes
    data: bytes
    first: bool
    last: bool


@dataclass(frozen=True)
class Parcels:
    roots: Sequence[Path]  # the files and folders of which a host keeps copies
    inputs: Sequence[Path]  # what is sent of them, with all that is below
    outputs: Sequence[Path]  # the folders into which files may be sent back
    named: Sequence[Path] = ()  # single files that may be, as a library's variables name them

    def for_all(self) -> list[Entry]:
        folders = [{"path": str(root.parent)} for root in self.roots]
        return folders + [entry for path in self.inputs for entry in _pack(path, whole=False)]

    def for_one(self, process: int) -> list[Entry]:
        """Returns its own folder, which the ranks of a test suite have within the launch's."""
        own = (path / f"rank{process}" for path in self.inputs)
        return [entry for folder in own for entry in _pack(folder, whole=True)]

    def store(self, process: int, piece: Piece) -> None:
        """Writes a piece. The file gets its name only when it is whole."""
        if (path := self._place_of(Path(os.path.normpath(os.fsdecode(piece.path))))) is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".from-{process}")
        with partial.open("wb" if piece.first else "ab") as file:
            file.write(piece.data)
        if piece.last:
            partial.replace(path)

    def _place_of(self, sent: Path) -> Path | None:
        for folder in self.outputs:
            if sent.parent.is_relative_to(as_sent := os.path.normpath(folder)):
                path = folder / sent.relative_to(as_sent)
                return path if _is_below(path.parent, folder) else None
        for file in self.named:
            if str(sent.parent) == os.path.normpath(file.parent) and _fits(sent.name, file.name):
                return file.with_name(sent.name)
        return None


def named_files(env: Mapping[str, str], run_directory: Path, folder: Path | None) -> list[Path]:
    """Returns the files of the run directory that the library is told of, outside `folder`."""
    paths = {Path(value) for name, value in env.items() if _FILE_VARIABLE.fullmatch(name)}
    below = (path for path in paths if path.is_absolute() and _is_below(path.parent, run_directory))
    ours = (path for path in below if not path.is_dir())
    return sorted(path for path in ours if not (folder and path.is_relative_to(folder)))


def _is_below(path: Path, folder: Path) -> bool:
    """Whether it is that folder or lies in it, wherever links and `..` lead."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _fits(name: str, template: str) -> bool:
    """PyTorch puts the rank after the name that it is given."""
    parts = (_PLACEHOLDERS.get(part, re.escape(part)) for part in re.split("(%[hp])", template))
    return bool(re.fullmatch("".join(parts) + "[0-9]*", name))


def _pack(path: Path, *, whole: bool) -> Iterator[Entry]:
    """Without `whole` it leaves out the folders of single ranks."""
    if path.is_symlink():
        yield {"path": str(path), "link": str(path.readlink())}
    elif path.is_file():
        yield {"path": str(path), "data": base64.b64encode(path.read_bytes()).decode()}
    elif path.is_dir():
        yield {"path": str(path)}
        for child in path.iterdir():
            if whole or not _RANK_FOLDER.fullmatch(child.name):
                yield from _pack(child, whole=True)
