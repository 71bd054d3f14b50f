import subprocess
import sys

from ringcheck.analysis.rules.matching import Matcher
from ringcheck.analysis.rules.table import RULES
from ringcheck.model.explain.lines import Block
from support.logs import diagnosed, warning

FLUSHED = "NET/IB: Got completion from peer 10.0.0.2<1> with status=5 opcode=0"


def only_hit(line):
    (hit,) = Matcher().hits(Block(1, line + "\n"))
    return hit


def test_a_flood_is_cut_and_hides_no_other_message():
    flood, matcher = warning(FLUSHED) * 6000, Matcher()
    counts = [len(matcher.hits(Block(1, flood))) for _ in range(3)]
    assert counts == [6000, 6000, 0]
    (hit,) = matcher.hits(Block(1, flood + warning("Cuda failure 'out of memory'")))
    assert hit.rule.code == "out_of_memory"


def test_a_known_message_stays_known_after_a_flood_of_it():
    harmless, matcher = "RMA/Socket : rma_socket requires GDRCopy", Matcher()
    matcher.hits(Block(1, f"{harmless}\n" * 10_000))
    assert [hit.rule.code for hit in matcher.hits(Block(1, warning(harmless)))] == [
        "harmless_warning"
    ]


def test_a_message_is_found_at_the_end_of_a_very_long_line():
    hit = only_hit("50%|##  | " * 20_000 + "CUDA error: out of memory")
    assert (hit.rule.code, hit.line[hit.start :]) == ("out_of_memory", "out of memory")


def test_a_hit_gives_whom_its_line_names():
    assert only_hit("srun: error: n2: tasks 4-6,9: Segmentation fault").ranks == (4, 5, 6, 9)
    assert only_hit("srun: error: Node failure on n2.lab.").hosts == ("n2.lab",)
    assert only_hit(warning(FLUSHED).strip()).peer == "10.0.0.2"
    assert only_hit("amdgpu 0000:09:00.0: PCIE atomic ops is not supported").bus == "0000:09:00.0"
    died = only_hit("failed (exitcode: -9) local_rank: 1 (pid: 71) of binary: python")
    assert (died.local_rank, died.pid, died.ranks) == (1, 71, ())


def test_braces_in_a_message_stay_text():
    assert diagnosed("WARN flux {0} {what}\n")[0].finding.message.endswith("flux {0} {what}")


def test_the_rules_are_not_loaded_before_a_log_is_read():
    script = "import sys, ringcheck.explain.diagnose; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "rules.matching" in loaded
    assert "rules.table" not in loaded


def test_every_sign_alone_can_be_worded():
    """A rule must not fail on a line that is cut off just after its sign."""
    lines = [
        f"{lead}{sign}" for rule in RULES for sign in rule.signs for lead in ("", " NCCL WARN ")
    ]
    hits = Matcher().hits(Block(1, "\n".join(lines)))
    assert len(hits) > len(RULES)
    assert all(hit.finding("a.log").message for hit in hits if hit.rule.message)
