import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from ringcheck.report.plain import one_line
from support.cli import in_process
from support.github import APP_TOKEN, BOT, READ_TOKEN, USER_TOKEN, serving_github
from support.nights import BAD, GOOD, compared, failure
from support.records import HOSTILE, case, hostile_run, write_run

SOMEONE = {"login": "someone", "type": "User"}


@pytest.fixture(autouse=True)
def github(monkeypatch):
    with serving_github() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_REPOSITORY", "o/r")
        monkeypatch.setenv("GITHUB_TOKEN", APP_TOKEN)
        monkeypatch.delenv("GH_TOKEN", raising=False)
        write_run("red", case("Ring.Sum", "failed", reason="wrong sum"))
        write_run("green", case("Ring.Sum"))
        yield server


def publish(run, *flags, number=7, **options):
    return in_process("publish", run, "--pull-request", number, *flags, **options).stderr


@pytest.mark.parametrize("token", [APP_TOKEN, USER_TOKEN])
def test_one_comment_follows_the_runs_however_many_others_there_are(github, token):
    for _ in range(200):
        github.add("looks good", SOMEONE)
    assert "commented on o/r#7" in publish("red", env={"GITHUB_TOKEN": token})
    own = github.comments[-1]
    assert "FAILED" in own["body"]
    assert "wrong sum" in own["body"]
    github.add("fixed", SOMEONE)
    assert "updated the comment on o/r#7" in publish("green", env={"GITHUB_TOKEN": token})
    assert len(github.comments) == 202
    assert "PASSED" in own["body"]
    assert "wrong sum" not in own["body"]


@pytest.mark.parametrize(
    ("token", "author"), [(APP_TOKEN, SOMEONE), (APP_TOKEN, None), (USER_TOKEN, BOT)]
)
def test_a_copy_by_someone_else_is_left_alone(github, token, author):
    publish("red")
    copy = github.add(github.comments.pop()["body"], author)
    publish("green", env={"GITHUB_TOKEN": token})
    assert "FAILED" in copy["body"]
    assert len(github.comments) == 2


def test_the_pass_of_other_work_hides_no_failure(github):
    write_run("quick", case("Ring.Sum"), request={"profile": "quick"})
    write_run("shard", case("Ring.Sum"), shard="2/2")
    publish("red")
    publish("quick")
    publish("shard")
    publish("green", env={"GITHUB_JOB": "another"})
    assert ["FAILED" in each["body"] for each in github.comments] == [True, False, False, False]


def test_on_failure_a_pass_only_replaces_a_failure(github):
    publish("green", "--notify-on", "failure")
    assert github.comments == []
    publish("red", "--notify-on", "failure")
    publish("green", "--notify-on", "failure")
    assert ["PASSED" in each["body"] for each in github.comments] == [True]


def test_new_failures_come_first_with_the_command_to_bisect(github):
    cases = (case(id, "failed") for id in ("Old", "Fresh"))
    write_run("run", *cases, compared(failure("Old", "old_failure"), failure("Fresh")))
    publish("run")
    body = github.comments[0]["body"]
    assert body.index("**new failure** `Fresh`") < body.index("**old failure** `Old`")
    assert f"ringcheck bisect --good {GOOD} --bad {BAD} " in body


def test_other_peoples_text_stays_in_code_and_fits(github):
    hostile_run("hostile")
    names = [f"@team #1 {number} {HOSTILE}" + "`" * 300 for number in range(300)]
    cases = (case(name, "failed", name, reason=name) for name in names)
    write_run("many", *cases, compared(*(failure(name, suite=name) for name in names)))
    for run in ("hostile", "many"):
        publish(run, "--require-delivery")
        mark, *blocks = MarkdownIt().parse(github.comments[0]["body"])
        tokens = [token for block in blocks for token in (block, *(block.children or ()))]
        assert mark.type == "html_block"
        assert not {"html_block", "html_inline", "link_open", "image"} & {t.type for t in tokens}
        assert not set("@#<`") & set("".join(t.content for t in tokens if t.type == "text"))
        assert any(one_line(HOSTILE)[:40] in token.content for token in tokens)


@pytest.mark.parametrize(
    "event",
    [
        {"pull_request": {"number": 7}},
        {"issue": {"number": 7, "pull_request": {"url": ""}}},
        {"workflow_run": {"pull_requests": [{"number": 7}]}},
        "no object",
    ],
)
def test_auto_finds_the_pull_request_of_the_workflow(github, event):
    Path("event.json").write_text(json.dumps(event))
    ref = "refs/pull/7/merge" if event == "no object" else "refs/heads/main"
    publish("red", number="auto", env={"GITHUB_EVENT_PATH": "event.json", "GITHUB_REF": ref})
    assert len(github.comments) == 1


def test_auto_does_nothing_outside_a_pull_request(github):
    Path("event.json").write_text('{"issue": {"number": 7}}')
    assert "no pull request" in publish(
        "red", number="auto", env={"GITHUB_EVENT_PATH": "event.json"}
    )
    assert github.requests == []
    assert "no pull request" in publish("red", "--require-delivery", number="auto", expect=2)


@pytest.mark.parametrize(
    ("number", "token", "message"),
    [
        (7, READ_TOKEN, "answered 403"),
        (7, "ghs_expired0004", "answered 401"),
        ("o/r#8", APP_TOKEN, "check the number"),
        (7, "", "$GITHUB_TOKEN is not set"),
    ],
)
def test_a_refusal_is_a_warning_without_the_token(github, number, token, message):
    env = {"GITHUB_TOKEN": token}
    said = publish("red", number=number, env=env)
    assert message in said
    assert "ghs_" not in said
    publish("red", "--require-delivery", number=number, env=env, expect=2)
    assert github.comments == []


def test_an_error_after_the_comment_was_made_does_not_make_a_second(github):
    github.after_post = 502
    assert "answered 502" in publish("red")
    assert len(github.comments) == 1


@pytest.mark.parametrize("number", ["0", "seven", "o/..#7", "r#7", "o/r/x#7", "7?x=1", ""])
def test_a_bad_name_is_refused_before_any_request(github, number):
    publish("red", number=number, expect=2)
    assert github.requests == []


def test_the_tests_of_a_run_do_not_see_the_token(github):
    in_process("test", "--command", "sh -c 'test -z \"$GITHUB_TOKEN\"'", "--pull-request", 7)
    assert "PASSED" in github.comments[0]["body"]
