"""`test` as the work: each build's own tests, or those that only the user has."""

import asyncio
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from sys import maxsize

from msgspec.structs import replace

from ringcheck.bisection.builds.source import Build
from ringcheck.bisection.work.trial import Symptom, Trial, read_trial
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.runner.runner import Runner
from ringcheck.suites.test.options import Request, TestOptions
from ringcheck.suites.test.plan import make_plan
from ringcheck.suites.test.repeat import EarlierRun


class SuitesWork:
    name = "test"
    needs_library = False
    symptoms_at_once = maxsize

    def __init__(self, options: TestOptions) -> None:
        if earlier := options.replay or options.rerun_failed:  # now, to learn its paths
            options = EarlierRun(earlier, replay=bool(options.replay)).complete(options)
        # So an earlier run's suites and library do not come back in place of each build's.
        explicit = options.explicit - {"labels", "excluded_labels"} | {"profile", "library"}
        self._options = replace(options, investigate=0, explicit=explicit)
        self.library = Path(options.library) if options.library else None
        self.bad_end: Build | None = None  # which decides, for all builds, whose tests run

    @property
    def env(self) -> EnvChanges:
        return self._options.env

    async def survey(self, runner: Runner, build: Build, attempt: int) -> Trial:
        return await self._run(runner, build, self._options)

    async def look_for(
        self, runner: Runner, build: Build, symptoms: Sequence[Symptom], *, narrow: bool
    ) -> Trial:
        if narrow and all(symptom.is_a_case for symptom in symptoms):
            names = tuple(symptom.key[1] for symptom in symptoms)
            with suppress(UsageError):  # this build lacks one of them
                narrowed = replace(self._options, filters=names)
                return await self._run(runner, build, narrowed, symptoms)
        return await self._run(runner, build, self._options, symptoms)

    async def _run(
        self, runner: Runner, build: Build, options: TestOptions, sought: Sequence[Symptom] = ()
    ) -> Trial:
        request = _request_for(options.request, build, self.bad_end or build)
        options = replace(options, request=request, library=build.library and str(build.library))
        plan = await asyncio.to_thread(make_plan, options)
        return read_trial(await runner.run_nested(plan.run, build.revision.name), build, sought)


def _request_for(request: Request, build: Build, bad_end: Build) -> Request:
    """A relative path means the build's own file, unless only the user has such a file."""
    users = Path(request.folder)
    folder, sample = (each.counterpart(users) or each.folder for each in (build, bad_end))
    if folder is None or sample is None:
        return request

    def placed(word: str) -> str:
        file = word.partition("::")[0]
        only_the_users = file and _exists(users / file) and not _exists(sample / file)
        return str(users / word) if only_the_users else word

    def placed_words(text: str) -> str:
        with suppress(ValueError):
            words = shlex.split(text)
            if placed(text) == text and (moved := list(map(placed, words))) != words:
                return shlex.join(moved)
        return placed(text)

    build_dir = placed(request.build_dir)
    is_a_build_dir = not (build.copied or request.names_build_dir or _exists(sample / build_dir))
    return replace(
        request,
        folder=str(folder),
        config=request.config and str(_place_config(users / request.config, build, bad_end)),
        build_dir="." if is_a_build_dir else build_dir,
        programs=tuple((framework, placed_words(text)) for framework, text in request.programs),
    )


def _place_config(config: Path, build: Build, bad_end: Build) -> Path:
    """Today's profiles hold for every commit, but their paths count from where the file lies."""
    own, sample = build.counterpart(config), bad_end.counterpart(config)
    if own is None or sample is None or not (sample.exists() and own.parent.is_dir()):
        return config
    return Path(shutil.copyfile(config, own.with_name(f".ringcheck-{config.name}")))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a long argument is no file's name
        return False
