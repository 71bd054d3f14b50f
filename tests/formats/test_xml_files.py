import pytest

from ringcheck import UsageError
from support.logs import codes, explain, recorded

GRAPH = recorded("nccl2.30_one_host/custom.graph.xml")


def statuses(text):
    return {case.id: case.status for case in explain(text).cases}


def test_graphs():
    file = explain(GRAPH)
    ring, tree, *empty = file.graphs
    assert (file.kind, file.findings) == ("graph", ())
    assert [stop.rank for stop in ring.channels[0]] == [0, 2, 1, 3]
    assert (tree.search.bandwidth_intra, tree.search.bandwidth_inter) == (6, 3)
    assert [(graph.id, graph.channels) for graph in empty] == [(4, ()), (2, ()), (3, ())]


def test_a_device_is_its_systems_id_and_its_index():
    stop = explain(GRAPH.replace('dev="0"', 'dev="0x10000000000000a"', 1)).graphs[0].channels[0][0]
    assert (stop.dev >> 56, stop.index) == (1, 10)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('speedintra="60"', 'speedintra="0.1"', "graph_fallback"),
        ('nchannels="1"', 'nchannels="2"', "invalid_graph"),
        ('rank="2"', 'rank="1"', "invalid_graph"),
        ('rank="2"', 'rank="255"', "invalid_graph"),
        ("</graphs>", "", "unreadable_file"),
    ],
)
def test_flaws_of_a_graph(old, new, code):
    assert set(codes(explain(GRAPH.replace(old, new, 1)))) == {code}


def test_topology():
    text = recorded("nccl2.30_one_host/search.topo.xml")
    file = explain("<!-- not a <graphs> file -->\n" + text)
    assert [node.kind for node in file.topology.walk()] == [
        *("system", "cpu", "pci"),
        *["gpu"] * 4,
        *("nic", "net"),
    ]
    assert file.findings == ()
    (finding,) = explain(text.replace('link_width="16"', 'link_width="1"')).findings
    assert (finding.code, finding.evidence.line) == ("weak_link", 3)


def test_junit_of_each_framework():
    assert statuses(recorded("junit/ctest.xml")) == {
        "pass": "passed",
        "fail": "failed",
        "timeout": "failed",
        "skip": "skipped",
        "disabled": "skipped",
        "missing_binary": "not_run",
    }
    assert list(statuses(recorded("junit/gtest.xml")).values()) == [
        *("passed", "failed", "skipped", "skipped", "passed", "passed")
    ]
    assert statuses(recorded("junit/pytest.xml")) == {
        "test_x.test_ok": "passed",
        "test_x.test_fail_and_teardown": "failed",
        "test_x.test_skip": "skipped",
        "test_x.test_xfail": "known_failure",
    }
    assert explain(recorded("junit/pytest_collection_error.xml")).verdict == "failed"
    assert explain(recorded("junit/gtest_filter_matches_nothing.xml")).verdict == "no_verdict"


def test_cases_of_one_name_all_count_but_for_a_failed_teardown():
    cases = '<testcase name="a"><failure/></testcase>' * 2 + '<testcase name="a"/>' * 2
    listed = explain(f"<testsuite>{cases}</testsuite>").cases
    assert [case.status for case in listed] == ["failed", "failed", "passed", "passed"]
    assert len(explain(recorded("junit/pytest.xml")).cases) == 4


def test_ctests_own_xml():
    def test(name, status, code):
        measured = f'<NamedMeasurement name="Exit Code"><Value>{code}</Value></NamedMeasurement>'
        return f'<Test Status="{status}"><Name>{name}</Name><Results>{measured}</Results></Test>'

    tests = test("a", "passed", "") + test("b", "failed", "Timeout") + test("c", "notrun", "")
    text = f"<Site><Testing><TestList><Test>./a</Test></TestList>{tests}</Testing></Site>"
    assert statuses(text) == {"a": "passed", "b": "timed_out", "c": "not_run"}


def test_failures_that_are_counted_but_not_listed():
    assert codes(explain('<testsuites><testsuite failures="1"/></testsuites>')) == ["test_failed"]


def test_a_failed_cases_output_is_diagnosed():
    file = explain(
        '<testsuite>\n<testcase name="a"><failure/><system-out>\n\n'
        "NCCL WARN Bootstrap : no socket interface found</system-out></testcase></testsuite>"
    )
    assert [(f.code, f.evidence.line) for f in file.findings] == [
        ("no_interface", 4),
        ("test_failed", 2),
    ]


def test_no_cut_off_report_passes():
    text = '<testsuite><testcase name="a"/><testcase name="b"></testcase></testsuite>'
    assert explain(text).verdict == "passed"
    assert "passed" not in {explain(text[:end]).verdict for end in range(len(text))}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('<!DOCTYPE l [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><l>&b;</l>', "declares entities"),
        ('<!DOCTYPE s [<!ENTITY a SYSTEM "other.txt">]><system>&a;</system>', "declares entities"),
        ("<system>" + "<pci>" * 1000, "deeper than 64"),
    ],
)
def test_xml_tricks_are_refused(text, reason):
    with pytest.raises(UsageError, match=rf"input\.log: line 1: .*{reason}"):
        explain(text)
