"""Makes a suite of each entry in the JSON of RCCL's test_runner, to run as it would there."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ringcheck.formats.fields import located
from ringcheck.formats.profiles import MAX_RANKS, SuiteEntry
from ringcheck.formats.rccl_ci.runner_file import Entry, File, MpiArgs, Variables, read_entries
from ringcheck.formats.rccl_ci.runner_site import Site, expand, is_file, is_folder
from ringcheck.formats.rccl_ci.source import (
    NO_TIME_LIMIT,
    Choice,
    Source,
    Translation,
    in_one_process,
    split_gtest_filter,
)
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.units import counted

_DEFAULT_BINARY = "rccl-UnitTestsMPI"
_ASSUMED_GPUS = 8  # for "auto", where none is found
# test_runner's default `--mca btl`, in a form that the other launchers ignore.
_DEFAULT_TRANSPORTS = {"OMPI_MCA_btl": "^vader,openib"}
_NO_FILTER = (None, "", "*", "ALL")
_FILTER_FLAG = "--gtest_filter="
_SHELL_SYNTAX = re.compile(r"[$`|;&<>~]")


def translate_test_runner(source: Source, choice: Choice) -> Translation:
    file = source.read(source.document, File)
    every = list(read_entries(source, file))
    site = Site(source, file, every, choice)
    translator = _Translator(source, file, site, choice)
    entries, arguments = {}, {}
    system = ("--system", choice.system) if choice.system else ()
    for entry in _choose(source, every, choice):
        with located(source.path, entry.key):
            entries[source.place(entry.key)] = translator.suite_of(entry)
        arguments[source.place(entry.key)] = (entry.name, str(site.build), *system)
    return Translation(
        choice.name or source.path.stem,
        entries,
        arguments,
        source.warnings,
        uses_mpirun=True,
        hostfile=site.hostfile(),
        prefers_allocation=file.auto_detect_hosts,
    )


def _choose(source: Source, entries: Sequence[Entry], choice: Choice) -> list[Entry]:
    """A suite that is not enabled runs only when it is named in full."""
    name = choice.name or "*"
    chosen = [entry for entry in entries if name in (entry.suite.name, entry.name)]
    if not chosen:
        patterns = "*" if name == source.path.stem else name
        chosen = [each for each in entries if each.suite.enabled and _is_meant(each, patterns)]
    if not chosen and choice.name and entries:
        raise source.error("", unknown_name("suite", name, (e.suite.name for e in entries)))
    chosen = [each for each in chosen if choice.labels.admit(["smoke"] * each.suite.smoke)]
    if not chosen and choice.labels:
        raise source.error("", "no suite fits the labels; the only one here is 'smoke'")
    if not chosen:
        raise source.error("", "no suite with tests is enabled; name one after 'ringcheck test'")
    return chosen


def _is_meant(entry: Entry, patterns: str) -> bool:
    """Reads `A*:B*:-C*` as --suite-name does, where a dash is for its own pattern alone."""

    def fits(pattern: str) -> bool:
        names = (entry.suite.name, entry.name) if "/" in pattern else (entry.suite.name,)
        return any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names)

    wanted = [each for each in patterns.split(":") if not each.startswith("-")]
    unwanted = [each[1:] for each in patterns.split(":") if each.startswith("-")]
    return any(map(fits, wanted or ["*"])) and not any(map(fits, unwanted))


class _Translator:
    def __init__(self, source: Source, file: File, site: Site, choice: Choice) -> None:
        self._source, self._site, system = source, site, choice.system
        self._launcher_is_mpirun = choice.launcher_is_mpirun
        by_system = file.mpi_args if isinstance(file.mpi_args, dict) else {}
        systems = [*file.system_env_variables, *by_system]
        if system and systems and system not in systems:
            raise source.error("", unknown_name("system", system, systems))
        self._variables = file.env_variables | file.system_env_variables.get(system or "", {})
        self._base_mpi_args = (
            by_system.get(system or "") if isinstance(file.mpi_args, dict) else file.mpi_args
        )

    def suite_of(self, entry: Entry) -> SuiteEntry:
        site, test = self._site, entry.test
        stated = _united(self._variables, *(level.env_variables for level in entry.levels))
        on_rerun = _united(entry.configuration.rerun_env_variables, test.rerun_env_variables)
        with_rerun = site.variables(stated | on_rerun)
        common = {
            "name": entry.name,
            "timeout": test.timeout or NO_TIME_LIMIT,
            "rerun_env": {name: with_rerun[name] for name in on_rerun},
        }
        env = site.exported | site.variables(stated)
        return (self._of_pytest if test.is_pytest else self._of_binary)(entry, env, common)

    def _of_binary(self, entry: Entry, env: Variables, common: dict[str, Any]) -> SuiteEntry:
        site, test = self._site, entry.test
        folder = site.path(test.test_binary_dir) if test.test_binary_dir else site.binaries
        binary = site.path(test.binary or _DEFAULT_BINARY, folder)
        ranks, nodes, gpus = self._placement(entry)
        skip = None
        if not is_file(binary) and (ranks > 1 or entry.configuration.skip_if_missing):
            skip = f"there is no {binary}"
        elif 0 < site.gpus < gpus:
            skip = f"needs {counted(gpus, 'GPU')} on each host; found {site.gpus}"
        cwd = next(filter(is_folder, (site.build / "test", site.build)), binary.parent)
        common |= {"cwd": str(cwd), "ranks": ranks, "skip": skip, "env": env}
        if ranks > 1:
            common |= self._launching(entry, env) | {"nodes": nodes}
        text = " ".join(filter(None, (entry.configuration.command_args, test.command_args)))
        if test.is_gtest is not False:
            words = self._words(text, env, "command_args")
            filters = [word[len(_FILTER_FLAG) :] for word in words if word.startswith(_FILTER_FLAG)]
            last = (test.test_filter, *filters)[-1]
            selection = split_gtest_filter("" if last in _NO_FILTER else last or "")
            args = tuple(word for word in words if not word.startswith(_FILTER_FLAG))
            return in_one_process(str(binary), "gtest", args=args, **selection, **common)
        if _SHELL_SYNTAX.search(text):
            # Without pipefail, `| tee log` would pass whatever the binary does.
            script = f"set -f -o pipefail; exec {shlex.quote(str(binary))} {text}"
            return in_one_process("bash", "command", args=("-c", script), **common)
        args = self._words(text, env, "command_args")
        return in_one_process(str(binary), "command", args=args, **common)

    def _placement(self, entry: Entry) -> tuple[int, int, int]:
        """Returns the ranks, the nodes, and the GPUs that each node must have."""
        test, stated = entry.test, entry.test.num_nodes or "1"
        # Counting may ask a scheduler, which a stated number does not need.
        nodes = _count(stated, self._site.nodes if _is_auto(stated) else 1, "num_nodes")
        if not 1 <= nodes <= MAX_RANKS:
            raise UsageError(f"it would have {nodes} nodes; give num_nodes from 1 to {MAX_RANKS}")
        gpus = _count(test.num_gpus or "auto", self._site.gpus or _ASSUMED_GPUS, "num_gpus")
        ranks = _count(test.num_ranks or "1", gpus * nodes, "num_ranks")
        if not 1 <= ranks <= MAX_RANKS:
            raise UsageError(f"it would have {ranks} ranks; give num_ranks from 1 to {MAX_RANKS}")
        return ranks, nodes, ranks if gpus and nodes == 1 else gpus

    def _launching(self, entry: Entry, env: Variables) -> dict[str, Any]:
        site = self._site
        levels = (self._base_mpi_args, *(level.mpi_args for level in entry.levels))
        text = " ".join(map(_joined, (*levels, site.env.get("RCCL_TEST_MPI_ARGS"))))
        if text.strip() and not self._launcher_is_mpirun:
            self._source.warn("mpi_args", "they are ignored, since the launcher is not mpirun")
            text = ""
        defaults = {} if _joined(self._base_mpi_args).strip() else dict(_DEFAULT_TRANSPORTS)
        if site.mpi and is_folder(site.mpi / "bin"):
            defaults["PATH"] = f"{site.mpi / 'bin'}:{site.env.get('PATH', os.defpath)}"
        return {"launcher_args": self._words(text, env, "mpi_args"), "env": defaults | env}

    def _of_pytest(self, entry: Entry, env: Variables, common: dict[str, Any]) -> SuiteEntry:
        site, test = self._site, entry.test
        if not test.test_dir:
            raise UsageError("add the key 'test_dir'")
        folder = site.path(test.test_dir, site.workdir)
        text = "" if test.test_filter in _NO_FILTER else test.test_filter or ""
        are_arguments = not text or text.lstrip().startswith("-")
        args = self._words(text, {}, "test_filter") if are_arguments else ("-k", text)
        # pytest collects the files that its arguments name, and only without any, the folder.
        named = [word for word in args if re.fullmatch(r"[^-].*\.py(::.*)?", word)]
        return in_one_process(
            str(folder / named[0] if named else folder),
            "pytest",
            args=tuple(word for word in args if word not in named[:1]),
            cwd=str(folder),
            python=self._python(entry, folder),
            env={"RCCL_BUILD": site.env.get("RCCL_BUILD", str(site.build))} | env,
            skip=None if is_folder(folder) else f"there is no {folder}",
            **common,
        )

    def _python(self, entry: Entry, folder: Path) -> str:
        test = entry.test
        venv = self._site.path((test.setup_venv and test.venv_dir) or "venv", folder)
        if is_file(python := venv / "bin" / "python"):
            return str(python) if test.setup_venv else test.python_bin or str(python)
        if test.setup_venv:
            problem = f"ringcheck installs nothing; make {venv}, or give --python"
            self._source.warn(f"{entry.key}: setup_venv", problem)
        return test.python_bin or "python3"

    def _words(self, text: str, env: Variables, key: str) -> tuple[str, ...]:
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise UsageError(f"{key}: {error}; quote as in a shell") from None
        return tuple(expand(word, self._site.env | env) for word in words)


def _is_auto(text: str) -> bool:
    return text.strip().lower() == "auto"


def _count(text: str, auto: int, key: str) -> int:
    if _is_auto(text):
        return auto
    if not re.fullmatch(r"\s*[0-9]{1,8}\s*", text):
        raise UsageError(f"{key}: expected a whole number or 'auto', not {text!r}")
    return int(text)


def _united(*levels: Variables | None) -> Variables:
    return {name: value for level in levels for name, value in (level or {}).items()}


def _joined(args: MpiArgs | None) -> str:
    words: Iterable[str] = [args] if isinstance(args, str) else args or ()
    return " ".join(words)
