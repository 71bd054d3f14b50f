"""Reads untrusted XML into a tree that knows its lines, as far as the XML is well-formed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.sax import ContentHandler, SAXParseException

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from ringcheck.model.errors import UsageError
from ringcheck.model.explain.lines import Line

MAX_DEPTH = 64
MAX_ELEMENTS = 500_000


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    text_line: int | None = None
    closed: bool = False

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def find_all(self, *tags: str) -> Iterator["Element"]:
        """The outermost elements below this one that have one of the tags."""
        for child in self.children:
            if child.tag in tags:
                yield child
            else:
                yield from child.find_all(*tags)

    def integer(self, name: str, base: int = 10) -> int | None:
        try:
            return int(self.attributes.get(name, "")[:20], base)
        except ValueError:
            return None


class _Builder(ContentHandler):
    def __init__(self, parser: Any, first_line: int) -> None:
        super().__init__()
        self.open = [Element("", {}, first_line)]
        self._parser = parser
        self._offset = first_line - 1
        self._count = 0

    @property
    def line(self) -> int:
        return int(self._parser.getLineNumber()) + self._offset

    def startElement(self, name: str, attrs: Any) -> None:
        self._count += 1
        if len(self.open) > MAX_DEPTH or self._count > MAX_ELEMENTS:
            raise UsageError(
                f"line {self.line}: the XML is deeper than {MAX_DEPTH} or has more than "
                f"{MAX_ELEMENTS:,} elements; split it, or leave it out"
            )
        element = Element(name, dict(attrs), self.line)
        self.open[-1].children.append(element)
        self.open.append(element)

    def endElement(self, name: str) -> None:
        self.open.pop().closed = True

    def characters(self, content: str) -> None:
        element = self.open[-1]
        element.text_line = element.text_line or self.line
        element.pieces.append(content)


def parse_xml(text: str, first_line: int = 1) -> tuple[Element | None, Line | None]:
    """The root, and where the XML is damaged, the line and what is wrong there."""
    parser: Any = create_parser()
    builder = _Builder(parser, first_line)
    parser.setContentHandler(builder)
    damage = None
    try:
        parser.feed(text)
        parser.close()
    except DefusedXmlException:
        raise UsageError(
            f"line {builder.line}: the XML declares entities or refers to other files, which "
            "is not read; remove its DOCTYPE"
        ) from None
    except SAXParseException as error:
        damage = Line((error.getLineNumber() or 1) + first_line - 1, error.getMessage())
    return next(iter(builder.open[0].children), None), damage
