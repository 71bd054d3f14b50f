import subprocess
import sys

import pytest

from ringcheck.analysis.rules.matching import Matcher
from ringcheck.model.explain.lines import Block
from support.logs import diagnosed, spelt_out

FAILED_CALL = (
    "DistBackendError: NCCL error in: NCCLUtils.hpp:317, unhandled system error, NCCL version 2\n"
    "ncclSystemError: System call (e.g. socket, malloc) or external library call failed.\n"
    "Last error:\n"
)


def first(text):
    finding = diagnosed(text)[0].finding
    return finding.code, finding.severity, finding.message


def printed_by(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("script", "raised"),
    [
        ("{}['labels']", "KeyError: 'labels'"),
        ("assert False", "AssertionError"),
        ("next(iter(()))", "StopIteration"),
        ("import queue; queue.Queue().get(False)", "_queue.Empty"),
        ("raise Exception('two\\nlines')", "Exception: two"),
        (
            "try: 1 / 0\nexcept Exception: raise OSError('later')",
            "ZeroDivisionError: division by zero",
        ),
    ],
)
def test_the_exception_of_a_real_traceback(script, raised):
    assert first(printed_by(script)) == ("exception", "error", f"a rank raised {raised}")


@pytest.mark.parametrize(
    "script",
    [
        "class A:\n def __del__(self): 1 / 0\nA()",
        "import logging; logging.warning('%d', 'x')",
    ],
)
def test_a_traceback_that_python_goes_on_from_is_no_failure(script):
    assert "Traceback" in (text := printed_by(script))
    assert diagnosed(text) == []


def test_a_traceback_that_is_logged_as_a_warning_is_no_failure():
    lines = spelt_out("RAISES KeyError: 1\n").splitlines(True)
    assert diagnosed("".join(f"W0102 03:04:05.1 7 convert.py:1] {line}" for line in lines)) == []


def test_tracebacks_of_two_ranks_among_other_lines():
    text = (
        "Epoch 3:  41%|####      |[rank0]: Traceback (most recent call last):\n"
        "[rank1]: Traceback (most recent call last):\n"
        '[rank1]:   File "a.py", line 1, in f\n'
        "[rank2]: INFO: step 7\n"
        '[rank0]:   File "a.py", line 2, in f\n'
        "[rank0]:     raise ValueError\n"
        "[rank1]: KeyError: 'a'\n"
        "[rank0]: ValueError\n"
        "[rank2]: SkippedBatch: 8\n"
    )
    raised = [each.hit for each in diagnosed(text) if each.finding.code == "exception"]
    assert [(hit.number, hit.groups["what"]) for hit in raised] == [
        (7, "KeyError: 'a'"),
        (8, "ValueError"),
    ]


def test_the_name_of_an_exception_without_a_traceback_is_no_failure():
    assert diagnosed("ImportError: apex is missing, so the slow path is used\n") == []


def test_the_last_error_is_read_as_a_warning_of_the_library():
    assert first(FAILED_CALL + "XML Parse : Unexpected EOF\n")[0] == "invalid_xml"
    unknown = ("library_warning", "error", "the library warned: flux capacitor drained")
    assert first(FAILED_CALL + "flux capacitor drained\n") == unknown
    assert first((FAILED_CALL + "flux capacitor drained\n").replace("\n", "\\n")) == unknown


@pytest.mark.parametrize(
    "after",
    [
        "",
        "Exception raised from getNCCLComm at ProcessGroupNCCL.cpp:1691",
        "W0102 03:04:05.1 7 api.py:897] Sending process 71 closing signal SIGTERM",
        'Missing "iommu=pt" from kernel command line',
        "RMA/Socket : rma_socket requires GDRCopy",
    ],
)
def test_a_last_error_that_is_empty_or_harmless_explains_nothing(after):
    assert first(f"{FAILED_CALL}{after}\n")[0] == "call_failed"


def test_another_programs_last_error_is_not_the_librarys():
    assert diagnosed("The download failed twice.\nLast error:\nconnection lost\n") == []


@pytest.mark.parametrize(
    "text", [FAILED_CALL + "flux drained\n", spelt_out("RAISES KeyError: 1\n")]
)
def test_the_end_of_a_block_may_fall_anywhere(text):
    def hits(*blocks):
        matcher = Matcher()
        return [(hit.number, hit.rule) for block in blocks for hit in matcher.hits(block)]

    lines = text.splitlines(True)
    for cut in range(1, len(lines)):
        parts = Block(1, "".join(lines[:cut])), Block(1 + cut, "".join(lines[cut:]))
        assert hits(*parts) == hits(Block(1, text))
