"""Reads a file of any size as clean text, however it was saved."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import webencodings

from ringcheck.model.errors import UsageError
from ringcheck.model.explain.lines import Block
from ringcheck.model.units import format_size

MAX_LINE_BYTES = 32 << 20
MAX_EXPANSION = 500  # of gzip; a log that repeats one line stays below this

_BLOCK_BYTES = 4 << 20  # readers work once per block on each distinct line
_EXPANSION_GRACE = 8 << 20
_GZIP_MAGIC = b"\x1f\x8b"
# `^[` is how `gh run view --log` and `cat -v` spell the escape character.
_TERMINAL_CODE = re.compile(r"(?:\x1b|\^\[)(?:\[[0-?]{0,40}[ -/]?[@-~]|\(B)")
# The JSON of nccl-tests lists the whole environment, secrets and all. No reader gets to see it,
# so none can quote it, even where that JSON is damaged or was printed into a log.
_ENVIRONMENT = re.compile(r'("env\\?": ?\[)(?:\\".*|(?:"(?:[^"\\\n]|\\.)*"?,? ?)*)')
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a]")


class StreamLimitError(UsageError):
    """The text is past a limit. The message names the file."""


def clean(text: str) -> str:
    """`text` without colour codes, CRs at line ends, NULs, byte order marks and environments.

    No-break spaces, which web pages put in, become plain ones.
    """
    # A search for one character is many times faster than one for several, so it goes first.
    if "\x1b" in text or ("^" in text and "^[" in text):
        text = _TERMINAL_CODE.sub("", text)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    if '"' in text and '"env' in text:
        text = _ENVIRONMENT.sub(r"\1", text)
    return _without_nuls(text).replace("\ufeff", "").replace("\xa0", " ")


class TextStream:
    """The text of a plain or gzip file in blocks of whole lines. A binary file has none."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self._name = name
        self.damage: str | None = None  # why the text ended early

    def __iter__(self) -> Iterator[Block]:
        number, partial = 1, ""
        for text in self._texts():
            text = partial + text
            if "\n" not in text:
                text = text.replace("\r", "\n")  # progress bars, and old Macs
            end = text.rfind("\n") + 1
            partial = text[end:]
            if end:
                block = Block(number, clean(text[:end]))
                yield block
                number += len(block.lines)
            elif len(partial) > MAX_LINE_BYTES:
                raise StreamLimitError(
                    f"{self._name}:{number}: the line is longer than "
                    f"{format_size(MAX_LINE_BYTES)}; leave this file out, or cut the line"
                )
        if last := clean(partial).rstrip("\r"):
            yield Block(number, last)

    def _texts(self) -> Iterator[str]:
        texts, _ = webencodings.iter_decode(self._chunks(), "utf-8")
        first = next(texts, "")
        if not _is_binary(first[:4096]):
            # Launchers print NULs, and in UTF-16 without a mark they are half of the bytes.
            yield from map(_without_nuls, chain([first], texts))

    def _chunks(self) -> Iterator[bytes]:
        chunk = self._file.read(_BLOCK_BYTES)
        if chunk.startswith(_GZIP_MAGIC):
            yield from self._unzipped(_Rewound(chunk, self._file))
            return
        while chunk:
            yield chunk
            chunk = self._file.read(_BLOCK_BYTES)

    def _unzipped(self, source: "_Rewound") -> Iterator[bytes]:
        chunk, total = bytearray(), 0
        try:
            with gzip.GzipFile(fileobj=source) as file:
                # Unlike read, read1 loses nothing that came before a damaged place.
                while piece := file.read1(_BLOCK_BYTES):
                    chunk += piece
                    total += len(piece)
                    if total > max(_EXPANSION_GRACE, MAX_EXPANSION * source.given):
                        raise StreamLimitError(
                            f"{self._name} expands more than {MAX_EXPANSION} times; "
                            "if it really is a log, unpack it first"
                        )
                    if len(chunk) >= _BLOCK_BYTES:
                        yield bytes(chunk)
                        chunk.clear()
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.damage = "the compressed data is cut off or damaged"
        yield bytes(chunk)


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest
        self.given = 0

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self.given += len(data)
        return len(data)


def _without_nuls(text: str) -> str:
    return text.replace("\0", "") if "\0" in text else text  # the search alone is far quicker


def _is_binary(head: str) -> bool:
    return "\0" in head and len(_CONTROL.findall(head)) > len(head) // 100
