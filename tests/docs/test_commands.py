"""Every command of the manual runs as it is written."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.cli import start_ringcheck
from support.needs import ROOT
from support.pages import PAGES, blocks, blocks_in, commands

# These install packages, or would start this suite again.
RUN_BY_CI = ("make ", "pip ", "uv ")
# No double can serve these; tests marked `gpu` run their like.
NEED_A_REAL_GPU = (
    "ringcheck torch --test-scope builtin",
    "ringcheck torch --library build/ --test-scope builtin",
    "ringcheck experiment graph-search",
    "ringcheck experiment graph-search --share-gpu --ranks-per-process 4",
)


def own_commands(page):
    return [line for line in commands(page) if not line.startswith(RUN_BY_CI)]


def only_speed_is_in_question():
    """A busy machine may slow a benchmark that did all its work."""
    newest = max(Path().rglob("result.json"), key=lambda path: path.stat().st_mtime_ns)
    result = json.loads(newest.read_text())
    verdicts = {benchmark["verdict"] for benchmark in result["benchmarks"]}
    return verdicts == {"ok"} and (result["comparisons"] or result["fleet"])


def shown_output(page, line):
    """What the page shows below the command."""
    for text in blocks(page, "console"):
        if found := re.search(rf"(?m)^\$ {re.escape(line)}\n((?:(?!\$ ).*\n)*)", text):
            return found[1]
    return ""


def explain_as_shown(line, shown):
    """`explain` says the same of the same files, so the page is held to it. "..." is any text."""
    done = subprocess.run(line.split(), capture_output=True, text=True)
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
    assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), done.stdout + done.stderr


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    said = f"{words[-1]}\n{done.stdout}\n{done.stderr}"
    print(said)
    assert done.returncode == 0 or (done.returncode in (1, 3) and only_speed_is_in_question()), said
    assert "Traceback" not in done.stderr, said


@pytest.mark.parametrize("page", list(filter(own_commands, PAGES)))
def test_commands(page, request, monkeypatch):
    inside = request.getfixturevalue(f"{page.lower()}_page") or ()
    for text in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", text):
            Path(named[1]).write_text(text)
    with ExitStack() as servers:
        for line in own_commands(page):
            if line == "ringcheck serve":
                server = servers.enter_context(start_ringcheck("serve"))
                servers.callback(server.terminate)
                monkeypatch.setenv("SERVER_URL", server.stdout.readline().strip())
            elif line.startswith("ringcheck explain") and (shown := shown_output(page, line)):
                explain_as_shown(line, shown)
            else:
                more = " --dry-run" if line in NEED_A_REAL_GPU else ""
                # With a command after it bash stays as the parent, as a reader's shell does.
                run(*inside, "bash", "-eo", "pipefail", "-c", f"{line}{more}; :")
    for text in blocks(page, "python"):
        run(sys.executable, "-c", text)


def test_ci_runs_the_rest():
    script = (ROOT / ".ci" / "run").read_text()
    rest = {line for page in PAGES for line in commands(page) if line.startswith(RUN_BY_CI)}
    example = blocks_in(ROOT / "examples" / "libring" / "README.md", "sh")
    rest |= {line for text in example for line in text.splitlines()}
    assert {"make test", "make"} <= rest
    assert rest <= {line.strip() for line in script.splitlines()}
