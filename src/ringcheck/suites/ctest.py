"""CTest. It lists the tests; ringcheck runs their commands itself, so that they share its pool."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ringcheck.formats.ctest import CtestProperties, CtestTest, read_ctest_listing
from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command
from ringcheck.runner.slots import Needs
from ringcheck.suites.ctest_rules import LINGER, PassRules, RulesFollower, environment_changes
from ringcheck.suites.framework import Ask, Follower, Framework
from ringcheck.suites.suite import Outcome, Suite, Test
from ringcheck.suites.watch import Watch

_TEST_FILE = "CTestTestfile.cmake"
_CUSTOM_FILE = "CTestCustom.cmake"
_GPU_TYPE = re.compile(r"gpus?|gfx[0-9a-f]+")


class Ctest(Framework):
    letter = "T"
    batches = False

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._tests: dict[str, CtestTest] = {}
        self._rules: dict[str, PassRules] = {}
        self._changes: dict[str, dict[str, str | None]] = {}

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
        return list(self._describe_tests())

    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        (id,) = ids
        argv, properties = self._tests[id].command, self._tests[id].properties
        return Command(
            (*LINGER, *argv) if properties.fixtures_setup else argv,
            self._changes[id] | _resource_variables(properties),
            self.suite.path / properties.working_directory,
        )

    def follow(self, watch: Watch, folder: Path) -> Follower:
        (id,) = watch.tests
        return RulesFollower(watch, self._rules[id])

    def obstacle(self, id: str) -> str | None:
        properties = self._tests[id].properties
        folder = self.suite.path / properties.working_directory
        missing = (name for name in properties.required_files if not (folder / name).exists())
        return next((f"the required file {name} is missing" for name in missing), None)

    def rerun(self, id: str) -> Command:
        name = re.sub(r"[][^$.*+?|()\\]", r"\\\g<0>", self._tests[id].name)
        argv = (self.suite.program, *self.suite.args, "--output-on-failure", "-R", f"^{name}$")
        return Command(argv, cwd=self.suite.path)

    def _listing_command(self, folder: Path) -> Command:
        """From a folder that only points to the build tree, since even a listing writes a log."""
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


def _foregone_outcome(test: CtestTest) -> Outcome | None:
    if test.properties.disabled:
        return Outcome("skipped", "disabled")
    return None if test.command else Outcome("failed", "CTest cannot find its executable")


def _requirements(properties: CtestProperties) -> Iterator[tuple[int, str, int]]:
    """The group, type and slots of each resource."""
    for group, resources in enumerate(properties.resource_groups):
        for requirement in resources["requirements"]:
            yield group, requirement[".type"], requirement["slots"]


def _needs(properties: CtestProperties) -> Needs:
    """Each GPU requirement gets a device of its own. Other resources go to one test at a time."""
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
    """Ids count the devices that the test can see. Only CTest's spec file has ids for the rest."""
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
