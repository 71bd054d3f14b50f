"""What users can ask of ringcheck. A release's answers are stored, and today's must include them.

Only the command line, the HTTP routes and `ringcheck.__all__` are used, so that code can move.
"""

import inspect
import io
import json
import os
import re
import runpy
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import get_args, get_type_hints
from unittest import mock

import httpx
from compatibility.release import ringcheck_home

import ringcheck
from support.cli import start_ringcheck

TOKEN = "a-token-for-tests"
_KEPT_VARIABLES = ("PATH", "PYTHONPATH", "RINGCHECK_HOME", "TMPDIR")


def run_command(line, **env):
    """Returns the exit status and the output. The machine's variables would change a series."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    with (
        mock.patch.dict(os.environ, {**kept, "NUM_GPUS": "0", **env}, clear=True),
        mock.patch.object(sys, "argv", ["ringcheck", *line.split()]),
        redirect_stdout(stdout),
        redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            runpy.run_module("ringcheck", run_name="__main__")
        except SystemExit as ended:
            status = ended.code or 0
    sys.stderr.write(stderr.getvalue())  # pytest shows it beside a failure
    return status, stdout.buffer.getvalue().decode()


def json_answer(line, **env):
    status, output = run_command(f"{line} --json", **env)
    return {"status": status, "output": json.loads(output) if output else None}


@contextmanager
def serving(home):
    env = {"RINGCHECK_HOME": home, "API_KEY": TOKEN}
    with start_ringcheck("serve", "--port", 0, env=env) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.kill()


def reports(release):
    answers = {}
    for run in release.runs:
        status, text = run_command(f"report {run} --format text")
        messages = (finding["message"] for finding in release.result(run)["findings"])
        answers[run] = {
            "status": status,
            "findings shown": [_squeezed(message) in _squeezed(text) for message in messages],
            "csv": run_command(f"report {run} --format csv")[1].splitlines(),
        }
    return answers


def comparisons(_release):
    sides = [
        ("runs/bench_binaries", "runs/bench_slower"),
        ("runs/bench_passed", "runs/bench_wrong"),
        ("runs/bench_against@baseline", "runs/bench_against"),
        ("runs/experiment@baseline", "runs/experiment@capped"),
        ("runs/experiment@baseline", "runs/experiment@unmet"),
        ("runs/experiment@baseline", "runs/experiment@unused"),
        ("runs/experiment@baseline", "runs/experiment"),
    ]
    lines = (f"compare --baseline {old} --candidate {new} --tolerance 5%" for old, new in sides)
    return {line: json_answer(line) for line in lines}


def history(_release):
    answers = {
        line: json_answer(line)
        for line in ("history list", "history trend", "history changes", "history flaky")
    }
    bench = "bench --bin-dir bin --ranks-per-process 2 --min-bytes 1M --max-bytes 2M"

    def gate(slow):
        answer = json_answer(f"{bench} --baseline last-good", SLOW=slow, NUM_GPUS="2")
        [made] = answer["output"]["comparisons"]
        return {
            "status": answer["status"],
            **{key: made[key] for key in ("verdict", "baseline", "curves")},
        }

    answers["a slow launch against the pinned run"] = gate("2")
    assert run_command("history unpin runs/bench_binaries")[0] == 0
    answers["a usual launch against the last good runs"] = gate("1")

    def count():
        return len(json_answer("history list --last 100")["output"]["runs"])

    before = count()
    status, _ = run_command("history import runs/test_failed runs/bench_slower runs/killed")
    answers["import two known runs and a new one"] = {"status": status, "added": count() - before}
    return answers


def server(release):
    [trend] = json_answer("history trend")["output"]["trends"]
    [queued] = ringcheck_home().glob("uploads/*/*.json")
    payload = json.loads(queued.read_text())["payload"]
    slower = release.result("runs/bench_slower")["run"]["id"]
    requests = [
        ("GET /api/v1/runs?skip=1&limit=2&command=bench&verdict=passed", None),
        (f"GET /api/v1/runs/{slower}", None),
        ("POST /api/v1/baselines", [{"series": trend["series"], "sizes": [trend["bytes"]]}]),
        ("POST /api/v1/runs", release.result("runs/test_failed")),
        ("POST /api/v1/runs?new", release.result("runs/bench_passed")),
        ("POST /api/v1/rock-ci-results", payload),
        ("GET /api/v1/rock-ci-results", None),
        ("GET /api/v1/rock-ci-results?lkg_score=true", None),
    ]
    answers = {}
    with serving(ringcheck_home()) as client:
        for request, body in requests:
            response = client.request(*request.split(), json=body)
            answers[request] = {"status": response.status_code, "body": response.json()}
        for page in ("/", f"/runs/{slower}", "/trends", f"/trends/{trend['id']}?size=1&last=5"):
            response = client.get(page)
            answers[f"GET {page}"] = [response.status_code, response.headers["content-type"]]
        for refusal, response in {
            "an unknown run": client.get("/api/v1/runs/unknown"),
            "an invalid run": client.post("/api/v1/runs", json={}),
            "a wrong token": client.post("/api/v1/runs", headers={"Authorization": "Bearer no"}),
        }.items():
            answers[refusal] = {"status": response.status_code, "keys": _set_of(response.json())}
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            answers[f"parameters of {path}"] = {
                method: {each["name"]: each["schema"] for each in route.get("parameters", ())}
                for method, route in methods.items()
            }
    return answers


def flags(_release):
    return dict(_commands(""))


def _commands(command):
    """Yields this command and those below it, each with what its help says that it takes."""
    status, text = run_command(f"{command} --help")
    assert status == 0, command
    taken = {"arguments": {}}
    for place, (term, help) in enumerate(_help_rows(text, "Arguments")):
        repeats = re.search(rf"{re.escape(term)}\]?\.\.\.", text.partition("\n")[0])
        taken["arguments"][str(place)] = _parameter(term, help) | _only_if(repeats=bool(repeats))
    for term, help in _help_rows(text, "Options"):
        words = term.replace(",", " ").split()
        for name in (word for word in words if word.startswith("-")):
            taken[name] = {"value": not words[-1].startswith("-"), **_parameter(term, help)}
    taken["required"] = sorted(
        term.split()[0]
        for term, help in (*_help_rows(text, "Arguments"), *_help_rows(text, "Options"))
        if help.endswith("required]")
    )
    yield f"ringcheck {command}".strip(), taken
    # The commands are listed last, under one heading or under several.
    listed = text.partition("\nOptions:\n")[2].partition("\n\n")[2]
    for name in re.findall(r"(?m)^  (\w+)  ", listed):
        yield from _commands(f"{command} {name}".strip())


def _help_rows(text, heading):
    section = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    for row in re.findall(r"(?m)^  (\S.*(?:\n   .*)*)", section):
        term, *help = re.split(r"\s{2,}", row)
        yield term, " ".join(help)


def _parameter(term, help):
    choices = re.search(r"<(.*\|.*)>", term) or re.search(r"Any of (.*?)\.", help)
    # One that is described in words, such as "one per GPU", may be reworded.
    default = re.search(r"[\[ ]default: (?![a-z]+ )(.*)\]$", help)
    variable = re.search(r"\[env var: (\w+)", help)
    return _only_if(
        choices=choices and _set_of(re.split(r"\||, (?:or )?", choices[1])),
        default=default and _squeezed(default[1]),
        variable=variable and variable[1],
    )


def python_names(_release):
    answers, types = {}, {}
    for name in ringcheck.__all__:
        named = getattr(ringcheck, name)
        if inspect.isclass(named):
            answers[name] = {"bases": _set_of(base.__name__ for base in named.__mro__[1:])}
        else:
            answers[name] = _signature(named)
            types[f"what {name} returns"] = _members(get_type_hints(named)["return"])
    return answers | types


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {
        "parameters": {
            each.name: f"{each.kind.name if each.kind > each.POSITIONAL_OR_KEYWORD else place}"
            + ("" if each.default is each.empty else f" = {each.default!r}")
            for place, each in enumerate(parameters)
        },
        "required": [
            each.name
            for each in parameters
            if each.default is each.empty and each.kind not in variadic
        ],
    }


def _members(annotation, enclosing=()):
    """The fields, properties and methods of ringcheck's types in an annotation, as a tree.

    The types' own names and modules are private, so a type is known by the way to it.
    """
    members = {}
    for argument in get_args(annotation):
        members |= _members(argument, enclosing)
    ours = inspect.isclass(annotation) and annotation.__module__.startswith("ringcheck.")
    if not ours or annotation in enclosing:
        return members
    fields, enclosing = get_type_hints(annotation), (*enclosing, annotation)
    for name, member in inspect.getmembers(annotation):
        if isinstance(member, property):
            fields[name] = get_type_hints(member.fget).get("return")
        elif (inspect.isfunction(member) or inspect.ismethod(member)) and name[0] != "_":
            members[f"{name}()"] = _signature(member)
    public = {name: kind for name, kind in fields.items() if name[0] != "_"}
    return members | {name: _members(kind, enclosing) for name, kind in public.items()}


def _set_of(names):
    """A mapping, since those may grow while lists may not."""
    return dict.fromkeys(names, 1)


def _only_if(**facts):
    return {name: fact for name, fact in facts.items() if fact}


def _squeezed(text):
    """Without white space, which depends on where lines were broken."""
    return "".join(text.split())


TOPICS = {
    topic.__name__: topic for topic in (reports, comparisons, history, server, flags, python_names)
}
