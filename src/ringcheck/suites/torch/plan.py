"""The test engine's plan, with names to resolve and a folder of its own to work in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ringcheck.model.run.findings import Finding
from ringcheck.runner.runner import Runner
from ringcheck.suites.backlog import Recorded
from ringcheck.suites.framework import Framework
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.suite import Test
from ringcheck.suites.torch.names import defined_functions, resolve


@dataclass(frozen=True)
class TorchPlan(SuitesPlan):
    names: Sequence[str] = ()  # empty for every test
    findings: Sequence[Finding] = ()  # of the set-up
    one_batch: bool = False  # for tests that share their ranks, which are slow to start

    def fixed_batches(self, selected: Mapping[Framework, Sequence[Test]]) -> Recorded:
        batches = selected.items() if self.one_batch else ()
        return [(f.suite.name, tuple(test.id for test in tests)) for f, tests in batches]

    async def select(self, runner: Runner) -> dict[Framework, list[Test]]:
        # Not the sources' folder: its torch/ would hide the installed one, and tests leave files.
        folder = runner.directory.log_path(0, "torch").with_suffix(".d").absolute()
        (folder / "miopen").mkdir(parents=True)
        env = {"MIOPEN_USER_DB_PATH": str(folder / "miopen")}
        suites = [replace(suite, cwd=folder, env={**env, **suite.env}) for suite in self.suites]
        for finding in self.findings:
            runner.report(finding)
        selected = await SuitesPlan.select(replace(self, suites=suites), runner)
        for framework, tests in selected.items() if self.names else ():
            functions = defined_functions(framework.suite.path)
            selected[framework], unknown = resolve(self.names, tests, functions)
            for finding in unknown:
                runner.report(finding)
        return selected
