import email.policy
import ssl
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from ringcheck.model.errors import DeliveryError
from ringcheck.publish import mail as mail_module
from ringcheck.publish.mail import make_mailer
from support.cli import in_process
from support.nights import BAD, GOOD, compared, failure
from support.receivers import listening, unanswered_port
from support.records import case, hostile_run, write_run

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")


class Inbox:
    def __init__(self):
        self.envelopes, self.logins, self.answers = [], [], []
        self.hangs_up = False

    def authenticate(self, _server, _session, _envelope, _mechanism, login):
        self.logins.append(login.password)
        return AuthResult(success=login == (b"ci@a.invalid", b"s3cretword"), handled=False)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("nobody"):
            return "550 unknown"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.encrypted = bool(session.ssl)
        if self.hangs_up:
            server.transport.abort()
        if self.answers:
            return self.answers.pop(0)
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture
def serve(monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.pem").absolute()))
    monkeypatch.setenv("RINGCHECK_SMTP_USER", "ci@a.invalid")
    monkeypatch.setenv("RINGCHECK_SMTP_PASSWORD", "s3cretword")

    @contextmanager
    def serve(name="127.0.0.1", *, relay=False):
        """Its certificate is for `name`; without one it has no TLS. A relay needs neither
        TLS nor a login.
        """
        inbox, tls = Inbox(), None
        if name:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(name).configure_cert(tls)
        session = partial(
            SMTP,
            inbox,
            hostname="mail.invalid",
            tls_context=tls,
            require_starttls=bool(tls) and not relay,
            auth_require_tls=bool(tls),
            auth_required=not relay,
            authenticator=inbox.authenticate,
        )
        with listening(session) as port:
            inbox.server = f"127.0.0.1:{port}"
            yield inbox

    return serve


def mail(inbox, *recipients):
    mailer = make_mailer(recipients or ["b@b.invalid"], inbox.server, None)
    return mailer(write_run("run", case("a")), Path("run"))


def test_mail_goes_over_starttls_with_a_login_and_text_makes_no_header(serve):
    hostile_run("run")
    with serve() as inbox:
        Path("ringcheck.yaml").write_text(f"publish:\n  smtp-server: {inbox.server}\n")
        done = in_process("publish", "run", "--notify-email", "b@b.invalid, c@c.invalid")
    assert "mailed to b@b.invalid, c@c.invalid" in done.stderr
    [envelope] = inbox.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == (
        "ci@a.invalid",
        ["b@b.invalid", "c@c.invalid"],
    )
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert message["Subject"].startswith("FAILED: ringcheck test on node1: =cmd()")
    assert message["Subject"].isprintable()
    assert "Bcc" not in message
    assert "<script>window.hit=1</script>" in message.get_body(["plain"]).get_content()
    [report] = message.iter_attachments()
    assert report.get_content().lstrip().startswith("<!doctype html>")


@pytest.mark.parametrize(("name", "message"), [(None, "STARTTLS"), ("other.invalid", "verify")])
def test_no_password_goes_in_the_clear_or_to_the_wrong_server(serve, name, message):
    with serve(name) as inbox, pytest.raises(DeliveryError, match=message):
        mail(inbox)
    assert inbox.logins == []


@pytest.fixture
def no_login(serve, monkeypatch):
    for name in ("SSL_CERT_FILE", "RINGCHECK_SMTP_USER", "RINGCHECK_SMTP_PASSWORD"):
        monkeypatch.delenv(name)


def publish(inbox, *flags, **options):
    write_run("run", case("a"))
    to = ("--notify-email", "b@b.invalid", "--smtp-server", inbox.server)
    return in_process("publish", "run", *to, *flags, **options).stderr


@pytest.mark.parametrize(("tls", "encrypted"), [("unverified", True), ("none", False)])
def test_a_relay_with_a_self_signed_certificate_can_be_used(serve, no_login, tls, encrypted):
    with serve("other.invalid", relay=True) as inbox:
        assert "give --smtp-tls unverified" in publish(inbox)
        assert "mailed to" in publish(inbox, "--smtp-tls", tls)
    assert (len(inbox.envelopes), inbox.encrypted) == (1, encrypted)


@pytest.mark.parametrize("tls", ["verified", "none"])
def test_a_plain_relay_can_be_used(serve, no_login, tls):
    Path("ringcheck.yaml").write_text(f"publish: {{smtp-tls: {tls}}}")
    with serve(None, relay=True) as inbox:
        publish(inbox, "--require-delivery")
    assert (len(inbox.envelopes), inbox.encrypted) == (1, False)


def test_a_login_takes_tls_but_not_a_known_certificate(serve):
    with serve("other.invalid") as inbox:
        assert "in the clear" in publish(inbox, "--smtp-tls", "none", expect=2)
        assert "mailed to" in publish(inbox, env={"RINGCHECK_SMTP_TLS": "unverified"})
    with serve(None) as plain:
        assert "STARTTLS" in publish(plain, "--smtp-tls", "unverified")
    assert (inbox.logins, plain.logins) == ([b"s3cretword"], [])


def test_a_connection_that_times_out_is_tried_again_but_no_mail_goes_twice(serve, monkeypatch):
    with serve() as inbox:
        monkeypatch.setattr(time, "sleep", (pauses := []).append)
        inbox.hangs_up = True
        with pytest.raises(DeliveryError):
            mail(inbox)
    assert (len(inbox.envelopes), pauses) == (1, [])
    monkeypatch.setattr(mail_module, "_ANSWER_SECONDS", 0.2)
    with unanswered_port() as port:
        inbox.server = f"127.0.0.1:{port}"
        with pytest.raises(DeliveryError, match="timed out"):
            mail(inbox)
    assert len(pauses) == 2


def test_a_wrong_password_is_not_quoted(serve, monkeypatch):
    monkeypatch.setenv("RINGCHECK_SMTP_PASSWORD", "s3cretother")
    with serve() as inbox, pytest.raises(DeliveryError, match="answered 535") as caught:
        mail(inbox)
    assert "s3cret" not in str(caught.value)


def test_a_busy_server_gets_three_tries_and_a_refused_address_costs_no_other(serve, monkeypatch):
    with serve() as inbox:
        monkeypatch.setattr(time, "sleep", lambda _: None)
        inbox.answers = ["451 busy"] * 4
        with pytest.raises(DeliveryError, match="answered 451 busy"):
            mail(inbox)
        assert len(inbox.answers) == 1
        with pytest.raises(DeliveryError, match="refused mail to nobody@b"):
            mail(inbox, "nobody@b.invalid", "b@b.invalid")
    assert [envelope.rcpt_tos for envelope in inbox.envelopes] == [["b@b.invalid"]]


def test_a_mail_has_the_new_failures_first_and_the_commands_to_bisect(serve):
    cases = (case(id, "failed") for id in ("Ancient", "Fresh"))
    write_run("run", *cases, compared(failure("Ancient", "old_failure"), failure("Fresh")))
    with serve() as inbox:
        in_process("publish", "run", "--notify-email", "b@b.invalid", "--smtp-server", inbox.server)
    message = email.message_from_bytes(inbox.envelopes[0].content, policy=email.policy.default)
    text = message.get_body(["plain"]).get_content()
    assert text.index(f"last passed at {GOOD[:12]}): Fresh") < text.index("Ancient")
    assert f"ringcheck bisect --good {GOOD} --bad {BAD}" in text
