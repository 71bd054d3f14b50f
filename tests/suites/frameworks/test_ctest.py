import re
import subprocess

import pytest

from support.cli import is_alive
from support.frameworks import AGES, Run, cmake_project, journal, listed, noted_pids, use_cmake

# shell(NAME SCRIPT [PROPERTY VALUE]...)
SHELL = """
function(shell name script)
  file(WRITE "${CMAKE_BINARY_DIR}/${name}.sh" "${script}")
  add_test(NAME "${name}" COMMAND sh "${name}.sh")
  cmake_parse_arguments(PARSE_ARGV 2 the "" "" "")
  set_tests_properties("${name}" PROPERTIES LABELS sh ${the_UNPARSED_ARGUMENTS})
endfunction()
"""

RULES = r"""
shell(passes "true")
shell(fails "echo why; exit 3")
shell(will_fail "exit 1" WILL_FAIL ON)
shell(will_fail_but_passes "true" WILL_FAIL ON)
shell(will_fail_but_crashes "kill -SEGV $$" WILL_FAIL ON)
shell(pass_regex "echo all good; exit 1" PASS_REGULAR_EXPRESSION "nope;al+ go")
shell(pass_regex_missed "echo bad" PASS_REGULAR_EXPRESSION good)
shell(pass_regex_but_crashes "echo good; kill -SEGV $$" PASS_REGULAR_EXPRESSION good)
shell(fail_regex "echo ERROR >&2" FAIL_REGULAR_EXPRESSION ERROR)
shell(fail_regex_inverted "echo ERROR" FAIL_REGULAR_EXPRESSION ERROR WILL_FAIL ON)
shell(both_regexes "echo good ERROR" FAIL_REGULAR_EXPRESSION ERROR PASS_REGULAR_EXPRESSION good)
shell(dot_spans_lines "echo a; echo b" PASS_REGULAR_EXPRESSION "^a.b.$")
shell(anchor_is_not_per_line "echo a; echo b" PASS_REGULAR_EXPRESSION "^b")
shell(no_classes "echo 1" PASS_REGULAR_EXPRESSION [[\d]])
shell(no_counts "echo 'a{2}'" PASS_REGULAR_EXPRESSION "a{2}")
shell(skip_code "exit 77" SKIP_RETURN_CODE 77)
shell(skip_regex "echo SKIPPED; exit 1" SKIP_REGULAR_EXPRESSION SKIP)
shell(disabled "exit 1" DISABLED ON)
shell(own_timeout "exec sleep 100" TIMEOUT 0.3)
shell(lacks_file "true" REQUIRED_FILES absent)
shell(environment [[test "$A/$B/${HOME-none}" = "0:1/x y/none"]] ENVIRONMENT "A=1;B=x y"
      ENVIRONMENT_MODIFICATION "A=path_list_prepend:0;HOME=unset:")
shell(bad_bytes [[printf '\377\000\033x'; exit 1]])
add_test(NAME no_executable COMMAND ./absent)
add_test(NAME directory COMMAND test -f CMakeLists.txt WORKING_DIRECTORY ..)
"""

FIXTURES = """
shell(start [[sleep 100 & echo "pid $!" >> $JOURNAL; echo $! > server]] FIXTURES_SETUP db)
shell(use [[kill -0 $(cat server) && echo use >> $JOURNAL]] FIXTURES_REQUIRED db)
shell(stop [[echo stop >> $JOURNAL]] FIXTURES_CLEANUP db)
shell(start_broken "exit 1" FIXTURES_SETUP broken)
shell(use_broken "true" FIXTURES_REQUIRED broken)
shell(stop_broken "true" FIXTURES_CLEANUP broken)
shell(first "sleep 0.2; touch first; exit 1")
shell(second "test -f first" DEPENDS first)
"""


@pytest.fixture(params=AGES)
def project(request, monkeypatch):
    use_cmake(request.param, monkeypatch)
    return lambda tests: cmake_project(SHELL + tests)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_pass_rules_give_what_ctest_gives(project):
    build = project(RULES)
    before = files(build)
    run = Run("--ctest", build, "-j", 4, expect=1)
    assert files(build) == before

    output = subprocess.run(["ctest", "-j4"], cwd=build, capture_output=True, text=True).stdout
    direct = {
        name: "passed" if "Passed" in how else "skipped" if re.search("Skip|Disab", how) else "bad"
        for name, how in re.findall(r"Test +#\d+: (\w+) \.+(.*)", output)
    }
    assert len(direct) == RULES.count("\nshell(") + 2
    assert {
        id: s if s in ("passed", "skipped") else "bad" for id, s in run.statuses.items()
    } == direct
    assert run.statuses["own_timeout"] == "timed_out"
    assert run.statuses["will_fail_but_crashes"] == "crashed"
    assert run.cases["fails"]["output"] == "why\n"
    again = subprocess.run(run.cases["fails"]["rerun"], shell=True, capture_output=True, text=True)
    assert "1 tests failed out of 1" in again.stdout


def test_fixtures_and_dependencies_hold(project):
    run = Run("--ctest", project(FIXTURES), "-j", 8, expect=1)

    assert run.statuses == {
        **dict.fromkeys(["start", "use", "stop", "stop_broken", "second"], "passed"),
        **dict.fromkeys(["start_broken", "first"], "failed"),
        "use_broken": "not_run",
    }
    assert journal()[1:] == ["use", "stop"]
    assert not any(map(is_alive, noted_pids()))


def test_filters_and_shards_keep_fixtures_with_their_tests(project):
    build = project(FIXTURES)
    assert sorted(listed("--ctest", build, "--filter", "use")) == ["start", "stop", "use"]

    shards = [
        set(listed("--ctest", build, "--shard", f"{i}/3", "--allow-empty")) for i in (1, 2, 3)
    ]
    assert sum(map(len, shards)) == len(set().union(*shards)) == 8
    for family in ({"start", "use", "stop"}, {"first", "second"}):
        assert any(family <= shard for shard in shards)


def test_locks_and_serial_tests_never_overlap(project):
    hold = "mkdir {0} && sleep 0.1 && rmdir {0}"
    tests = [f'shell(lock{n} "{hold.format("held")}" RESOURCE_LOCK disk)' for n in range(4)]
    tests += [f'shell(free{n} "{hold.format(f"busy{n}")}")' for n in range(3)]
    tests += ['shell(serial "sleep 0.05; ! ls -d */ | grep -e held -e busy" RUN_SERIAL ON)']
    run = Run("--ctest", project("\n".join(tests)), "-j", 8)
    assert set(run.statuses.values()) == {"passed"}


def test_gpus_are_leased_and_resource_groups_hold(project, monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "2")
    hold = "for gpu in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do mkdir gpu$gpu || exit 1; done"
    script = f"{hold}; sleep 0.1; rmdir $(echo gpu$CUDA_VISIBLE_DEVICES | sed 's/,/ gpu/')"
    tests = [
        f"shell(one{n} [[{script}; echo $CUDA_VISIBLE_DEVICES >> $JOURNAL]])" for n in range(4)
    ]
    grants = "$CTEST_RESOURCE_GROUP_COUNT $CTEST_RESOURCE_GROUP_1 $CTEST_RESOURCE_GROUP_1_GPUS"
    tests += [
        f'shell(two [[{script}; echo {grants} >> $JOURNAL]] RESOURCE_GROUPS "2,gpus:1")',
        'shell(four true RESOURCE_GROUPS "4,gpus:1")',
    ]
    run = Run("--ctest", project("\n".join(tests)), "-j", 8, "--jobs-per-gpu", 1)

    assert run.cases.pop("four")["reason"] == "needs 4 GPUs; found 2"
    assert {case["status"] for case in run.cases.values()} == {"passed"}
    assert set(journal()) == {"0", "1", "2 gpus id:1,slots:1"}


def test_a_daemon_and_a_hang_end_with_their_tests(project):
    build = project("""
shell(daemon [[setsid sleep 100 & echo "pid $!" >> $JOURNAL]])
shell(hangs [[echo "pid $$" >> $JOURNAL; echo hanging now; exec sleep 100]])
""")
    run = Run("--ctest", build, expect=1)
    assert run.statuses == {"daemon": "passed", "hangs": "timed_out"}
    assert list(map(is_alive, noted_pids())) == [False, False]


def test_a_pattern_is_found_anywhere_in_long_output():
    flood = "head -c 9000000 /dev/zero | tr '\\0' x"
    build = cmake_project(f"""{SHELL}
shell(middle [[{flood}; echo ERROR; {flood}]] FAIL_REGULAR_EXPRESSION ERROR)
shell(anchors [[echo a; {flood}; echo b]] FAIL_REGULAR_EXPRESSION "^x;x$")
""")
    assert Run("--ctest", build, expect=1).statuses == {"middle": "failed", "anchors": "passed"}


def test_workers_get_thread_limits_unless_the_user_set_them(monkeypatch):
    build = cmake_project(
        SHELL + "shell(t [[echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS >> $JOURNAL]])"
    )
    Run("--ctest", build)
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    Run("--ctest", build, "--env", "OPENBLAS_NUM_THREADS=7")
    assert journal() == ["2 2", "5 7"]
