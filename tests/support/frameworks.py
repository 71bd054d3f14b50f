"""Real test frameworks, the system's and newer ones, and `ringcheck test` run on them."""

import json
import os
import subprocess
from pathlib import Path

from typer.testing import CliRunner

from ringcheck.cli.main import app
from ringcheck.model.errors import UsageError
from ringcheck.store.durations import Durations, save_durations
from ringcheck.suites.following.watch import Watch
from support.build import compiled
from support.cli import read_result
from support.needs import ROOT, missing, program

FIXTURES = ROOT / "tests" / "suites" / "fixtures"
FINE = [f"Many/Fine.Passes/{number}" for number in range(12)]
AGES = ("system", "new")


def prepare_fixtures(folder, monkeypatch):
    """Gives the fixtures their journal, and makes their launches quick and their hangs short.

    A short --timeout would also hit innocent tests on a busy machine. So limits stay long, and
    run out as soon as a fixture prints that it hangs.
    """
    monkeypatch.setenv("JOURNAL", str(folder / "journal"))
    make_watch = Watch.__init__

    def notice_hangs(watch, *arguments):
        make_watch(watch, *arguments)
        add = watch.output.add

        def add_and_notice(data):
            add(data)
            if b"hanging now" in data:
                watch.clock.since -= watch.clock.limit
                watch.clock.changed.set()

        watch.output.add = add_and_notice

    monkeypatch.setattr(Watch, "__init__", notice_hangs)


def _prefix(variable, default, what):
    prefix = Path(os.environ.get(variable, default))
    return prefix if prefix.is_dir() else missing(f"{prefix} lacks {what}; set {variable}")


def new_frameworks():
    return _prefix("NEW_FRAMEWORKS", "/opt/ringcheck-frameworks", "Catch2 3, gtest and CMake")


def old_python():
    return _prefix("OLD_PYTHON", "/opt/ringcheck-python38", "Python 3.8 with pytest") / "bin/python"


def _flags(age, header, package):
    if age == "new":
        prefix = new_frameworks()
        return f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"
    if not Path("/usr/include", header).exists():
        missing(f"{header} is not installed (package {package})")
    return ()


def gtest_binary(age="system", name="ring_tests", sources=(FIXTURES / "gtest_faults.cc",), *more):
    flags = _flags(age, "gtest/gtest.h", "libgtest-dev")
    return compiled(name, sources, *flags, *more, "-lgtest", "-pthread")


def quirky_binary(age="system"):
    return gtest_binary(age, "quirks", [FIXTURES / "gtest_quirks.cc"])


def order_binary(age="system"):
    return gtest_binary(age, "order", [FIXTURES / "gtest_order.cc"], "-g")


def catch2_binary(age="system", source=FIXTURES / "catch2_faults.cc"):
    libraries = ("-lCatch2Main", "-lCatch2") if age == "new" else ("-lCatch2WithMain",)
    flags = _flags(age, "catch2/catch.hpp", "catch2")
    return compiled("catch_tests", [source], *flags, *libraries)


def use_cmake(age, monkeypatch):
    if age == "new":
        monkeypatch.setenv("PATH", f"{new_frameworks()}/bin:{os.environ['PATH']}")


def cmake_project(tests):
    """The build directory of a project with these lines."""
    head = "cmake_minimum_required(VERSION 3.22)\nproject(p NONE)\nenable_testing()\n"
    Path("CMakeLists.txt").write_text(head + tests)
    cmake = program("cmake", "cmake")
    subprocess.run([cmake, "-S", ".", "-B", "build"], check=True, capture_output=True)
    return Path("build").absolute()


class Run:
    """`ringcheck test` in this process, which is quicker than a new one.

    Failures do not run again unless a test asks for that, since most would only take longer.
    """

    def __init__(self, *args, expect=0, out="run", investigate=False):
        flags = [*map(str, args), "--out", out, *([] if investigate else ["--investigate=0"])]
        done = CliRunner().invoke(app, ["test", *flags], catch_exceptions=False)
        assert done.exit_code == expect, done.output
        self.stdout, self.stderr = done.stdout, done.stderr
        if "--dry-run" not in args:
            self.result = read_result(out)
            self.cases = {case["id"]: case for case in self.result["cases"]}
            self.statuses = {id: case["status"] for id, case in self.cases.items()}
            self.batches = [job["cases"] for job in self.result["jobs"] if job["cases"]]
            self.findings = {finding["code"]: finding for finding in self.result["findings"]}


def statuses(run="run"):
    return {case["id"]: case["status"] for case in read_result(run)["cases"]}


def listed(*args):
    return [test["id"] for test in json.loads(Run(*args, "--dry-run", "--json").stdout)["tests"]]


def refusal(*args):
    try:
        Run(*args)
    except UsageError as error:
        return str(error)
    raise AssertionError("it was not refused")


def remember(seconds, overhead=1):
    save_durations({f"gtest {gtest_binary()}": Durations(overhead, seconds)})


def journal():
    """The lines that the fixtures' tests have noted."""
    path = Path(os.environ["JOURNAL"])
    return path.read_text().splitlines() if path.exists() else []


def noted_pids():
    return [int(line.split()[1]) for line in journal() if line.startswith("pid ")]
