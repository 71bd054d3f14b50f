"""CTest. It lists the tests; ringcheck runs their commands itself, so that they share its pool."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ringcheck.formats.ctest import CtestProperties, CtestTest, read_ctest_listing
from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import Status
from ringcheck.runner.slots import Needs
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Ask, Follower, Framework
from ringcheck.suites.frameworks.ctest_rules import (
    LINGER,
    PassRules,
    RulesFollower,
    environment_changes,
)
from ringcheck.suites.frameworks.gtest import without_steering
from ringcheck.suites.frameworks.inner.gtest import ReportPlace
from ringcheck.suites.programs import program_path
from ringcheck.suites.selection import stable_hash
from ringcheck.suites.suite import Outcome, Suite, Test

_TEST_FILE = "CTestTestfile.cmake"
_CUSTOM_FILE = "CTestCustom.cmake"
_OUTPUT_FLAG = re.compile(r"--gtest_output=(\S+)")
_GPU_TYPE = re.compile(r"gpus?|gfx[0-9a-f]+")


class Ctest(Framework):
    letter = "T"
    batches = False
    goes_by_status = True
    wraps_rerun = False
    selector_arguments = '[["-L", "gpu"]]'

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._tests: dict[str, CtestTest] = {}
        self._rules: dict[str, PassRules] = {}
        self._gtest_outputs: dict[str, str | None] = {}
        self._changes: dict[str, dict[str, str | None]] = {}

    @classmethod
    def locate(cls, executable: str, base: Path, python: str) -> tuple[Path, str]:
        path = base / Path(executable).expanduser()
        if path.name == "ctest" and not path.is_dir():  # rocRoller means the build directory by it
            return base, program_path(executable, base)
        return path, "ctest"

    async def list_tests(self, ask: Ask) -> list[Test]:
        if not (self.suite.path / _TEST_FILE).is_file():
            raise ListingError(f"{self.suite.path} has no {_TEST_FILE}")
        listed = read_ctest_listing((await ask(self._listing_command)).output)
        if not listed and self.suite.include:
            raise self.matched_nothing(" ".join(self.suite.include))
        inherited = self.suite.full_env
        for test in listed:
            id, number = test.name, 1
            while id in self._tests:  # names need only be unique within a directory
                number += 1
                id = f"{test.name} ({number})"
            self._tests[id] = test
            self._rules[id] = PassRules(test.properties)
            self._changes[id] = environment_changes(test.properties, inherited)
            self._gtest_outputs[id] = _gtest_output(test.command, inherited | self._changes[id])
        return list(self._describe_tests())

    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        (id,) = ids
        argv, properties = self._tests[id].command, self._tests[id].properties
        return Command(
            (*LINGER, *argv) if properties.fixtures_setup else argv,
            self._for_gtest(id, folder) | self._changes[id] | _resource_variables(properties),
            self.suite.path / properties.working_directory,
        )

    def follow(self, watch: Watch, folder: Path) -> Follower:
        (id,) = watch.results.tests
        return RulesFollower(watch, self._rules[id], self._reports(id, folder))

    def exits_with(self, status: int, ends: Collection[Status]) -> bool:
        return True  # the status is the test's own, and its rules have judged it

    def obstacle(self, id: str) -> str | None:
        properties = self._tests[id].properties
        folder = self.suite.path / properties.working_directory
        missing = (name for name in properties.required_files if not (folder / name).exists())
        return next((f"the required file {name} is missing" for name in missing), None)

    def rerun(self, id: str) -> Command:
        name = re.sub(r"[][^$.*+?|()\\]", r"\\\g<0>", self._tests[id].name)
        argv = (self.suite.program, *self.suite.args, "--output-on-failure", "-R", f"^{name}$")
        return Command(argv, cwd=self.suite.path)

    def _reports(self, id: str, folder: Path) -> ReportPlace:
        """Returns where gtest would write for this test: where it is told to, else in `folder`."""
        if not (asked := self._gtest_outputs[id]):
            name = f"{stable_hash(f'{self.suite.name} {id}'):016x}"
            return ReportPlace(folder / name, is_folder=True, is_ours=True)
        format, _, path = asked.partition(":")
        cwd = self.suite.path / self._tests[id].properties.working_directory
        return ReportPlace(
            cwd / (path or f"test_detail.{format}"), path.endswith("/"), is_ours=False
        )

    def _for_gtest(self, id: str, folder: Path) -> dict[str, str | None]:
        """Returns the variables for a gtest program, should the test run one."""
        env = {name: None for name in without_steering() if name not in self.suite.env}
        reports = self._reports(id, folder)
        return {**env, **({"GTEST_OUTPUT": f"json:{reports.path}/"} if reports.is_ours else {})}

    def _listing_command(self, folder: Path) -> Command:
        """Lists from a folder that points to the build tree, since even a listing writes a log."""
        tree = self.suite.path
        (folder / _TEST_FILE).write_bytes(os.fsencode(f"subdirs([==[{tree}]==])\n"))
        if (tree / _CUSTOM_FILE).exists():
            (folder / _CUSTOM_FILE).symlink_to(tree / _CUSTOM_FILE)
        selectors = (*self.suite.args, *self.suite.include, *self.suite.exclude)
        return Command((self.suite.program, "--show-only=json-v1", *selectors), cwd=folder)

    def _describe_tests(self) -> Iterator[Test]:
        set_ups, users, clean_ups = (defaultdict[str, list[str]](list) for _ in range(3))
        for id, test in self._tests.items():
            for members, fixtures in (
                (set_ups, test.properties.fixtures_setup),
                (users, test.properties.fixtures_required),
                (clean_ups, test.properties.fixtures_cleanup),
            ):
                for fixture in fixtures:
                    members[fixture].append(id)
        for id, test in self._tests.items():
            properties = test.properties
            requires = [t for f in properties.fixtures_required for t in set_ups[f]]
            cleaned = [t for f in properties.fixtures_cleanup for t in (*set_ups[f], *users[f])]
            cleaning = [t for f in properties.fixtures_required for t in clean_ups[f]]
            yield Test(
                id,
                outcome=_foregone_outcome(test),
                needs=_needs(properties),
                timeout=float("inf") if properties.timeout == 0 else properties.timeout,
                after=tuple({*properties.depends, *requires, *cleaned} - {id}),
                requires=tuple(requires),
                brings=(*requires, *cleaning),
                lingers=bool(properties.fixtures_setup),
            )


def _gtest_output(argv: Sequence[str], env: Mapping[str, str | None]) -> str | None:
    """Returns the format and place that a gtest program is already given for its report."""
    if flags := _OUTPUT_FLAG.findall(" ".join(argv)):
        return str(flags[-1])
    bazel_file = env.get("XML_OUTPUT_FILE")
    return env.get("GTEST_OUTPUT") or (bazel_file and f"xml:{bazel_file}")


def _foregone_outcome(test: CtestTest) -> Outcome | None:
    if test.properties.disabled:
        return Outcome("skipped", "disabled")
    return None if test.command else Outcome("failed", "CTest cannot find its executable")


def _requirements(properties: CtestProperties) -> Iterator[tuple[int, str, int]]:
    """Yields the group, type and slots of each resource."""
    for group, resources in enumerate(properties.resource_groups):
        for requirement in resources["requirements"]:
            yield group, requirement[".type"], requirement["slots"]


def _needs(properties: CtestProperties) -> Needs:
    """Returns a device for each GPU requirement, and a lock for each other kind of resource."""
    resources = [(kind, slots) for _, kind, slots in _requirements(properties)]
    gpu_slots = [slots for kind, slots in resources if _GPU_TYPE.fullmatch(kind)]
    others = (f"resource {kind}" for kind, _ in resources if not _GPU_TYPE.fullmatch(kind))
    return Needs(
        workers=sys.maxsize if properties.run_serial else max(properties.processors, 1),
        gpus=len(gpu_slots) or None,
        gpu_slots=max([1, *gpu_slots]),
        locks=frozenset([*properties.resource_lock, *others]),
    )


def _resource_variables(properties: CtestProperties) -> dict[str, str | None]:
    """Returns the variables that name a test's GPUs. Only CTest's spec file has other ids."""
    requirements = list(_requirements(properties))
    if not requirements or not all(_GPU_TYPE.fullmatch(kind) for _, kind, _ in requirements):
        return {}
    kinds: dict[str, set[str]] = defaultdict(set)
    grants: dict[str, list[str]] = defaultdict(list)
    for device, (group, kind, slots) in enumerate(requirements):
        kinds[f"CTEST_RESOURCE_GROUP_{group}"].add(kind)
        grants[f"CTEST_RESOURCE_GROUP_{group}_{kind.upper()}"].append(f"id:{device},slots:{slots}")
    return {
        "CTEST_RESOURCE_GROUP_COUNT": str(len(properties.resource_groups)),
        **{name: ",".join(sorted(values)) for name, values in kinds.items()},
        **{name: ";".join(values) for name, values in grants.items()},
    }
