import re
from pathlib import Path

import pytest

from ringcheck.formats.rccl_ci.runner_site import expand
from ringcheck.formats.rccl_ci.source import NO_TIME_LIMIT, Labels
from ringcheck.model.errors import UsageError

ONE = {"tests": [{"name": "t"}]}


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))


def built(path="build/release/test/rccl-UnitTestsMPI"):
    Path(path).parent.mkdir(parents=True)
    Path(path).touch()


def test_a_test_wins_over_its_suite_its_configuration_and_the_first_parent(runner):
    configurations = {
        "first": {"timeout": 1, "binary": "first", "env_variables": {"A": "first", "B": "first"}},
        "root": {"num_ranks": 2, "command_args": "-r", "rerun_env_variables": {"R": "root"}},
        "second": {"extends": "root", "binary": "second", "env_variables": {"B": "2", "C": "2"}},
        "own": {
            "extends": ["first", "second"],
            "env_variables": {"A": "own", "D": "own"},
            "tests": [
                {"name": "plain"},
                {
                    "name": "special",
                    "timeout": 0,
                    "command_args": "-s 'a b'",
                    "env_variables": {"D": "test"},
                    "rerun_env_variables": {"S": "test"},
                },
            ],
        },
    }
    suite = {"name": "S", "config": "own", "timeout": 2, "env_variables": {"D": "suite"}}
    top = {"test_suites": [suite], "env_variables": {"C": "top", "E": "top"}}

    entries, warnings = runner(configurations, top)

    plain, special = entries["S/plain"], entries["S/special"]
    assert [plain.env[name] for name in "ABCDE"] == ["own", "first", "2", "suite", "top"]
    assert (Path(plain.executable).name, plain.ranks, plain.timeout) == ("first", 2, 2)
    assert (special.args, special.timeout) == (("-r", "-s", "a b"), NO_TIME_LIMIT)
    assert (special.env["D"], special.rerun_env) == ("test", {"R": "root", "S": "test"})
    assert not warnings


def test_inherited_tests_merge_by_name_and_keep_their_order(runner):
    first = {"name": "a", "test_filter": "A.*-A.Slow:A.Big", "env_variables": {"X": "1"}}
    changes = [{"name": "c"}, {"name": "a", "env_variables": {"Y": "2"}}]
    entries, _ = runner({"p": {"tests": [first, "b"]}, "c": {"extends": "p", "tests": changes}})

    assert list(entries) == ["p/a", "p/b", "c/a", "c/b", "c/c"]
    merged = entries["c/a"]
    assert (merged.include, merged.exclude) == (("A.*",), ("A.Slow:A.Big",))
    assert merged.env.keys() & {"X", "Y"} == {"Y"}


def test_launcher_arguments_add_up_and_the_top_ones_replace_the_default(runner):
    configurations = {
        "p": {"mpi_args": ["-p 1", "-both"], "num_ranks": 2},
        "c": {"extends": "p", "mpi_args": ["-both"], "tests": [{"name": "t", "mpi_args": "-t"}]},
    }
    top = {
        "test_suites": [{"name": "S", "config": "c", "mpi_args": "-s"}],
        "mpi_args": {"ib": "--mca btl ^a,b"},
        "system_env_variables": {"ib": {"NCCL_IB_HCA": "a;b"}},
    }
    env = {"RCCL_TEST_MPI_ARGS": "-e"}

    usual = runner(configurations, top, env)[0]["S/t"]
    on_ib = runner(configurations, top, env, system="ib")[0]["S/t"]

    assert usual.launcher_args == ("-p", "1", "-both", "-s", "-t", "-e")
    assert on_ib.launcher_args == ("--mca", "btl", "^a,b", *usual.launcher_args)
    assert usual.env.keys() - on_ib.env.keys() == {"OMPI_MCA_btl"}
    assert on_ib.env["NCCL_IB_HCA"] == "a;b"
    with pytest.raises(UsageError, match="unknown system 'ibb'; did you mean 'ib'"):
        runner(configurations, top, system="ibb")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A/${A}/${A:-no}", "a/a/a"),
        ("$NONE ${NONE} ${NONE:-}.", "$NONE ${NONE} ."),
        ("${NONE:-${OTHER:-$A/x}/y}", "a/x/y"),
        ("${A:-${NONE}/x} ${NONE:-${NONE}/x}", "a ${NONE}/x"),
    ],
)
def test_variables_expand_with_nested_defaults(text, expected):
    assert expand(text, {"A": "a"}) == expected


def test_paths_count_from_the_checkout_that_holds_the_file(runner):
    root = Path("rccl").resolve()
    (configs := root / "tools/scripts/test_runner/configs").mkdir(parents=True)
    (root / "build/debug/test").mkdir(parents=True)
    tests = [
        {"name": "usual", "binary": "host/unit", "env_variables": {"LD_LIBRARY_PATH": "/own"}},
        {"name": "perf", "binary": "perf", "test_binary_dir": "$RCCL_TESTS_DIR/$RCCL_BUILD_TYPE"},
    ]
    top = {
        "paths": {"workdir": "${WORKDIR:-$PWD}", "mpi_path": "/mpi"},
        "build_configuration": {"install_flags": ["-t", "--debug"], "parallel_jobs": 64},
    }
    arguments = {"c": {"tests": tests}}, top, {"LD_LIBRARY_PATH": "/caller"}, configs / "ci.json"

    entries, _ = runner(*arguments)
    elsewhere, _ = runner(*arguments, build_dir=Path("/elsewhere"))

    usual, build = entries["c/usual"], root / "build/debug"
    assert (usual.executable, usual.cwd) == (f"{build}/test/host/unit", f"{build}/test")
    assert usual.env["LD_LIBRARY_PATH"] == f"{build}:/own:/caller:/opt/rocm/lib:/mpi/lib"
    assert entries["c/perf"].executable == f"{root.parent}/rccl-tests/debug/perf"
    assert elsewhere["c/usual"].executable == "/elsewhere/test/host/unit"


def test_benchmarks_alone_take_the_release_build_unless_there_is_only_the_other(runner):
    def build_type():
        top = {"build_configuration": {"install_flags": ["--debug"]}}
        return Path(runner({"c": {"is_gtest": False, **ONE}}, top)[0]["c/t"].executable).parts[-3]

    assert build_type() == "release"
    Path("build/debug").mkdir(parents=True)
    assert build_type() == "debug"


@pytest.mark.parametrize(
    ("keys", "gpus", "ranks", "skipped"),
    [
        ({"num_ranks": "auto"}, "", 8, False),
        ({"num_ranks": "auto", "num_nodes": 2}, "4", 8, False),
        ({"num_ranks": "auto", "num_nodes": "auto"}, "4", 4, False),
        ({"num_ranks": 8, "num_gpus": 2}, "4", 8, True),
        ({"num_ranks": 8, "num_gpus": 0}, "4", 8, False),
        ({"num_ranks": 16, "num_nodes": 2, "num_gpus": 8}, "4", 16, True),
        ({"num_ranks": 1, "num_gpus": 8}, "4", 1, False),
    ],
)
def test_ranks_and_skips_follow_the_gpus_of_a_node(runner, keys, gpus, ranks, skipped):
    built()
    entry = runner({"c": keys | ONE}, env={"RCCL_TEST_GPUS_PER_NODE": gpus})[0]["c/t"]
    assert (entry.ranks, bool(entry.skip)) == (ranks, skipped)


def test_only_an_mpi_binary_or_an_optional_one_may_be_missing(runner):
    configurations = {"a": ONE, "b": ONE | {"num_ranks": 2}, "c": ONE | {"skip_if_missing": True}}
    entries, _ = runner(configurations)
    assert [name for name, entry in entries.items() if entry.skip] == ["b/t", "c/t"]


def test_pytest_gets_its_filter_and_its_virtual_environment(runner):
    tests = [
        {"name": "k", "test_filter": "ring and not tree", "setup_venv": True, "venv_dir": "other"},
        {"name": "raw", "test_filter": "-m 'not slow' sub/test_a.py"},
    ]
    built("py/venv/bin/python")
    entries, (warning,) = runner({"c": {"is_pytest": True, "test_dir": "py", "tests": tests}})

    by_name, raw, folder = entries["c/k"], entries["c/raw"], Path("py").absolute()
    assert (by_name.args, by_name.python) == (("-k", "ring and not tree"), "python3")
    assert (raw.executable, raw.args) == (f"{folder}/sub/test_a.py", ("-m", "not slow"))
    assert (raw.python, raw.cwd) == (f"{folder}/venv/bin/python", str(folder))
    assert f"make {folder}/other" in warning


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, "Net - A/t|Net - B/t"),
        ({"name": "ci"}, "Net - A/t|Net - B/t"),
        ({"name": "Net*:-*B"}, "Net - A/t"),
        ({"name": "Net - off"}, "Net - off/t"),
        ({"name": "*B/t"}, "Net - B/t"),
        ({"labels": Labels(("smoke",))}, "Net - B/t"),
    ],
)
def test_suites_are_chosen_by_name_pattern_or_label(runner, choice, expected):
    more = {"A": {}, "B": {"smoke": True}, "off": {"enabled": False}}
    suites = [{"name": f"Net - {name}", "config": "c", **keys} for name, keys in more.items()]
    assert "|".join(runner({"c": ONE}, {"test_suites": suites}, **choice)[0]) == expected


def test_an_unknown_key_warns_once_and_a_remark_does_not(runner):
    parent = {"_comment": "\N{ROCKET}", "tests": [{"name": "t", "timout": 5}]}
    _, warnings = runner({"p": parent, "c": {"extends": "p"}})
    place = "ci.json: test_configurations.p.tests[0]"
    assert warnings == [f"{place}: unknown key 'timout'; did you mean 'timeout'?"]


@pytest.mark.parametrize(
    ("configurations", "message"),
    [
        ({"a": {"extends": "b"}, "b": {"extends": "a"}}, "a extends b extends a"),
        ({"base": {}, "a": {"extends": "bas"}}, "a.extends: unknown configuration 'bas'"),
        ({"a": {"tests": [{}]}}, "a.tests[0]: add the key 'name'"),
        ({"a": ONE | {"num_ranks": "many"}}, "(t): num_ranks: expected a whole number or 'auto'"),
        ({"a": ONE | {"num_ranks": "auto", "num_gpus": 0}}, "it would have 0 ranks"),
        ({"a": ONE | {"command_args": "'open"}}, "command_args: No closing quotation"),
        ({"a": ONE | {"timeout": -1}}, "test_configurations.a.timeout: expected"),
        ({"a": ONE | {"is_pytest": True}}, "add the key 'test_dir'"),
        ({"a": {}}, "no suite with tests is enabled"),
    ],
)
def test_a_mistake_names_its_place(runner, configurations, message):
    with pytest.raises(UsageError, match=f"^ci.json: .*{re.escape(message)}"):
        runner(configurations)
