import html
import re
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from ringcheck.cli.execute import execute
from ringcheck.cli.options import RunFlags
from ringcheck.cli.publish_options import PublishFlags
from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.publish.chat import post_to_chat
from ringcheck.publish.http import Patience, send
from ringcheck.report.plain import one_line
from ringcheck.runner.plan import Description, RecordingPlan
from ringcheck.store.runs import list_runs
from support.cli import in_process, read_result, ringcheck
from support.frameworks import gtest_binary
from support.receivers import unanswered_port
from support.records import HOSTILE, case, hostile_run, write_run

LINK = "https://github.invalid/o/r/actions/runs/7"


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


def test_passing_trouble_is_retried_after_the_pause_that_the_server_asks_for(hook, pauses):
    date = formatdate(time.time() + 50, usegmt=True)
    hook.answers = [(429, {"Retry-After": "7"}), (503, {"Retry-After": date}), "drop", 500]
    patience = Patience(attempts=5, total_seconds=200)
    send("POST", hook.url(), json=b"1", patience=patience, repeatable=True)
    assert hook.messages() == [1] * 5
    assert pauses == [7, pytest.approx(35, abs=15), 2, 4]


@pytest.mark.parametrize(
    ("answers", "requests", "message"),
    [
        ([500] * 9, 3, "answered 500.*3 tries"),
        ([(429, {"Retry-After": "3600"})], 1, "no time to wait 3600 s"),
        ([404], 1, "answered 404.*no route"),
        ([(307, {"Location": "/elsewhere"})], 1, "answered 307$"),
    ],
)
def test_lasting_trouble_ends_and_shows_only_the_host(hook, pauses, answers, requests, message):
    hook.answers = answers
    with pytest.raises(DeliveryError, match=f"^127.0.0.1 .*{message}") as caught:
        send("POST", hook.url(), json=b"1")
    assert len(hook.received) == requests
    assert "s3cret" not in str(caught.value)


def test_silence_is_not_retried_since_the_message_may_have_arrived(hook, pauses):
    hook.answers = ["silence"]
    with pytest.raises(DeliveryError, match=r"gave no answer in 0\.2 s"):
        send("POST", hook.url(), json=b"1", patience=Patience(answer_seconds=0.2))
    assert pauses == []


@pytest.mark.parametrize("option", ["--notify-webhook", "--results-url"])
def test_a_server_that_takes_the_message_and_hangs_up_gets_one_copy(hook, option):
    write_run("run", case("a"))
    hook.answers = ["drop"] * 3
    said = in_process("publish", "run", option, hook.url("/a")).stderr
    assert (len(hook.received), "perhaps after taking" in said) == (1, True)


def test_a_connection_that_times_out_is_tried_again(pauses):
    with unanswered_port() as port, pytest.raises(DeliveryError, match=r"not reached.*3 tries"):
        send("POST", f"http://127.0.0.1:{port}", json=b"1", patience=Patience(answer_seconds=0.2))
    assert pauses == [0.5, 1]


@pytest.mark.parametrize(
    ("option", "status"),
    [("--results-url", 401), ("--results-url", 422), ("--notify-webhook", 404)],
)
def test_a_required_delivery_that_fails_ends_with_2_after_the_others(hook, option, status):
    write_run("run", case("a"))
    flags = (option, hook.url("/a"), "--notify-webhook", hook.url("/b"), "--require-delivery")
    hook.answers = [status]
    assert "1 delivery failed" in in_process("publish", "run", *flags, expect=2).stderr
    assert len(hook.received) == 2
    in_process("publish", "run", *flags)


def test_a_required_delivery_needs_a_place_even_in_github_actions():
    write_run("run", case("a"))
    flags, env = ("--results-url", "", "--require-delivery"), {"GITHUB_ACTIONS": "true"}
    assert "nowhere to send" in ringcheck("publish", "run", *flags, env=env, expect=2).stderr


def test_a_key_that_cannot_be_sent_is_not_quoted(hook):
    with pytest.raises(DeliveryError, match="check the URL, the key") as caught:
        send("POST", hook.url(), json=b"1", headers={"Authorization": "Bearer s3cretkey\n"})
    assert "s3cret" not in str(caught.value)


def test_cards_keep_text_out_of_elements_that_read_markup(hook):
    result = hostile_run("run", link=LINK)
    for url in (hook.url(), hook.url("/services/T0/B0/s3cret")):
        post_to_chat(url, result, Path("run"))
    teams, slack = hook.messages()

    [attachment] = teams["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert (card["version"], card["actions"][0]["url"]) == ("1.4", LINK)
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    texts = [block["inlines"][0]["text"] for block in card["body"]]
    assert texts[:2] == ["FAILED: ringcheck test on node1", one_line(HOSTILE)]

    section = slack["blocks"][1]["text"]
    assert section["type"] == "plain_text"
    assert html.unescape(section["text"]).startswith(one_line(HOSTILE))
    assert slack["blocks"][-1]["text"]["text"] == f"<{LINK}|Open the CI run>"
    assert b"<!channel>" not in hook.received[1]


@pytest.mark.parametrize("filler", ["\U0001f600", "&", "\x01"])
def test_cards_stay_within_the_limits(hook, filler):
    text = filler * 5000
    result = write_run("run", *(case(f"{n}{text}", "failed", reason=text) for n in range(100)))
    for url in (hook.url(), hook.url("/services/a")):
        post_to_chat(url, result, Path("run"))
    assert len(hook.received[0]) < 14_000  # Teams counts 28 KB in UTF-16
    assert b"and 92 more" in hook.received[0]
    assert len(hook.messages()[1]["blocks"][1]["text"]["text"]) <= 3000


def test_a_run_notifies_keeps_its_verdict_and_records_no_url(hook):
    Path("test_env.py").write_text("import os\ndef test_env(): print(dict(os.environ))\n")
    hook.answers = [404]
    flags = ("--notify-webhook", hook.url(), f"--notify-webhook={hook.url('/services/s3cret')}")
    env = {"RINGCHECK_NOTIFY_WEBHOOK": hook.url(), "RINGCHECK_SMTP_PASSWORD": "s3cretword"}
    done = ringcheck("test", "--pytest", "test_env.py", "-v", "--out", "run", *flags, env=env)
    assert "warning the webhook failed: 127.0.0.1 answered 404" in done.stderr
    assert hook.messages()[1]["text"].startswith("PASSED: ringcheck test")
    assert "RINGCHECK_HOME" in done.stdout
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    for content in (*written, *hook.received, (done.stdout + done.stderr).encode()):
        assert b"s3cret" not in content


def test_the_publish_section_serves_every_command_and_can_ask_for_failures_only(hook):
    Path("ringcheck.yaml").write_text(
        f"publish:\n  notify-on: failure\n  notify-webhook: {hook.url('/services/a')}\n"
    )
    write_run("passed", case("a"))
    in_process("publish", "passed")
    assert hook.received == []
    in_process("test", "--gtest", gtest_binary(), "--filter", "Faults.Fails", expect=1)
    assert hook.messages()[0]["text"].startswith("FAILED")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--notify-webhook", "127.0.0.1/s3cret"), "starts with https://"),
        (("--notify-webhook", "", "http://127.0.0.1/s3cret"), "its own option"),
        (("--notify-email", "a@b.invalid\nBcc: c@d.invalid"), "is not an address"),
        (("--notify-email", "a@b.invalid"), "needs --smtp-server"),
        (("--notify-webhook", ""), "nowhere to send it"),
    ],
)
def test_mistakes_are_refused_without_quoting_a_url(args, message):
    write_run("run", case("a"))
    said = in_process("publish", "run", *args, expect=2).stderr
    assert message in said
    assert "s3cret" not in said


def test_a_run_that_is_refused_in_its_set_up_is_stored_and_notifies(hook):
    async def plan(_runner):
        raise UsageError("the library has no such symbol")

    flags = RunFlags(publish=PublishFlags(notify_webhook=[hook.url("/services/a")]))
    with pytest.raises(UsageError, match="no such symbol"):
        execute(RecordingPlan(Description("bench"), plan), flags)
    assert re.match(r"NO VERDICT: .*\nthe library has no such", hook.messages()[0]["text"])
    assert [run.verdict for run in list_runs(limit=9)] == ["no_verdict"]


@pytest.mark.parametrize(("body", "expect"), [("pass", 2), ("assert False", 1)])
def test_a_run_honours_a_required_delivery_but_keeps_its_own_failure(hook, body, expect):
    Path("test_it.py").write_text(f"def test_it(): {body}")
    Path("ringcheck.yaml").write_text("publish: {require-delivery: true}")
    hook.answers = [401]
    flags = ("--pytest", "test_it.py", "--results-url", hook.url("/a"), "--out", "run")
    assert "answered 401" in in_process("test", *flags, expect=expect).stderr
    assert read_result("run")["verdict"] == ("failed" if expect == 1 else "passed")
