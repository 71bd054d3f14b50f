from pathlib import Path

from support.cli import in_process, read_result

TESTS = """
import os

def warn(words):
    os.write(2, f"\\nn1:{os.getpid()}:9 [0] init.cc:7 NCCL WARN {words}\\n".encode())

def test_provokes_an_error():
    warn("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000")

def test_plain_assertion():
    assert 1 == 2

def test_cannot_register():
    warn("Call to ibv_reg_mr failed with error Cannot allocate memory")
    assert False
"""


def findings(selection):
    Path("test_library.py").write_text(TESTS)
    arguments = "--pytest", "test_library.py", "--filter", selection, "--batch", "suite"
    in_process("test", *arguments, "--investigate", 0, "--out", "run", expect=1)
    return read_result("run")["findings"]


def test_a_failed_test_gets_the_cause_in_its_own_output():
    (finding,) = findings("*provokes*:*register*")
    assert (finding["code"], finding["severity"]) == ("ib_setup_failed", "warning")
    assert finding["hosts"] == ["n1"]
    log = Path(finding["evidence"]["path"]).read_text().splitlines()
    assert "ibv_reg_mr" in log[finding["evidence"]["line"] - 1]


def test_a_plain_assertion_gets_none():
    assert findings("*test_p*") == []
