"""The manual's links, options and settings are real."""

import re
from pathlib import Path

import pytest
import typer.main
import yaml

from ringcheck.cli.main import app
from ringcheck.formats.profiles import read_known_failures, read_profile
from support.cli import in_process
from support.pages import FENCE, PAGES, blocks


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    here = PAGES[page]
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", here.read_text()):
        target = here.parent / file if file else here
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/(\w+)\.md", PAGES["README"].read_text())
    assert set(linked) == PAGES.keys() - {"README"}


def test_every_option_is_in_the_manual():
    manual = "".join(path.read_text() for path in PAGES.values())
    named = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", manual))
    waiting, lacking = [typer.main.get_command(app)], set()
    while waiting:
        command = waiting.pop()
        waiting += getattr(command, "commands", {}).values()
        options = [each.opts for each in command.params if each.opts[0].startswith("-")]
        lacking |= {f"{command.name} {flags[0]}" for flags in options if not named & set(flags)}
    assert not lacking


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_settings_are_valid(page):
    file = Path("ringcheck.yaml")
    # A block that names its file is run with the page's commands.
    for text in (text for text in blocks(page, "yaml") if not text.startswith("# ")):
        file.write_text(text)
        for section, content in yaml.safe_load(text).items():
            if section == "profiles":
                assert all(read_profile(file, name) for name in content)
            elif section == "known_failures":
                assert read_known_failures(file)
            elif section == "floors":
                in_process("bench", "--dry-run")
            else:
                in_process(section, "--config", file, "--help")


@pytest.mark.parametrize("command", ["bench", "test", "shmem", "report", "history pin"])
def test_help_shows_nothing_of_python(command):
    shown = in_process(*command.split(), "--help").stdout
    assert "Usage: ringcheck" in shown
    assert not re.search(r"<(str|path|list)|x[<>]=|[{}]", shown)


def test_the_help_and_the_readme_list_the_commands_in_one_order():
    shown = in_process("--help").stdout.partition("\nIs it correct?\n")[2]
    table = PAGES["README"].read_text().partition("\n## Commands\n")[2]
    listed = re.findall(r"(?m)^\| \[`(\w+)`\]", table)
    assert listed == re.findall(r"(?m)^  (\w+)  ", shown)
    assert set(listed) == set(typer.main.get_command(app).commands)
