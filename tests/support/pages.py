"""The pages of the manual, and the code blocks in them."""

import re

from support.needs import ROOT

PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    return blocks_in(PAGES[page], *languages)


def blocks_in(path, *languages):
    found = FENCE.findall(path.read_text())
    return [text for language, text in found if language in languages]


def commands(page):
    """Each line that a reader would type, without its comment."""
    lines = []
    for language, text in FENCE.findall(PAGES[page].read_text()):
        if language == "sh":
            lines += text.splitlines()
        elif language == "console":
            lines += [line[2:] for line in text.splitlines() if line.startswith("$ ")]
    return list(filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines)))
