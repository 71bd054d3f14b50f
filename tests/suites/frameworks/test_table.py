"""A framework is one file and one row."""

import subprocess
import sys
from pathlib import Path

from support.cli import read_result, ringcheck

ADAPTER = """
import re
from ringcheck.model.launch.command import Command
from ringcheck.suites.frameworks.base import Follower, Framework
from ringcheck.suites.suite import Test

class Lines(Follower):
    marks = re.compile(rb"(start|passed|failed|done) ?(.*)\\n")

    def take_mark(self, mark):
        word, name = (part.decode() for part in mark.groups())
        self.watch.finished = word == "done"
        self.watch.start(name) if word == "start" else self.watch.end(word)

class Shell(Framework):
    letter = "S"

    async def list_tests(self, ask):
        answer = await ask(lambda _: self.rerun("--list"))
        return [Test(name) for name in answer.output.decode().split()]

    def command(self, ids, seed, folder):
        return self.rerun(*ids)

    def follow(self, watch, folder):
        return Lines(watch)

    def rerun(self, *ids):
        return Command(("sh", str(self.suite.path), *ids))
"""
WITH_THE_ROW = """
from ringcheck.suites import frameworks
from ringcheck.suites.frameworks.table import FRAMEWORKS, Row
frameworks.__path__.append(".")
FRAMEWORKS["shell"] = Row("shell:Shell", "FILE", "A script of tests.")
from ringcheck.cli.main import main
main()
"""
SCRIPT = """
[ "$1" = --list ] && exec echo true false
for test; do echo start $test; $test && echo passed || echo failed; done; echo done
"""


def test_a_file_and_a_row_give_a_flag_and_a_name_for_profiles():
    Path("shell.py").write_text(ADAPTER)
    Path("tests.sh").write_text(SCRIPT)
    Path("ringcheck.yaml").write_text(
        "profiles: {p: {tests: [{executable: tests.sh, framework: shell}]}}"
    )
    program = (sys.executable, "-c", WITH_THE_ROW)
    for suites in (("--shell", "tests.sh"), ("p", ".")):
        ringcheck("test", *suites, "--out", "run", program=program, expect=1)
        statuses = {case["id"]: case["status"] for case in read_result("run")["cases"]}
        assert statuses == {"true": "passed", "false": "failed"}


def test_the_flags_of_the_frameworks_load_no_adapter():
    code = "import sys, ringcheck.cli.test; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"ringcheck.suites.frameworks.base", "ringcheck.suites.suite"}.isdisjoint(loaded)
