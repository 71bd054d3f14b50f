"""Mails a run, with its report attached."""

import os
import smtplib
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from pathlib import Path
from urllib.parse import urlsplit

from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.model.run.result import RunResult
from ringcheck.publish.delivery import PASSWORD_VARIABLE, MailTls, quote_answer
from ringcheck.publish.digest import digest
from ringcheck.report.html import render_html
from ringcheck.report.plain import one_line

_USER_VARIABLE = "RINGCHECK_SMTP_USER"
_SUBMISSION_PORT = 587
_TLS_PORT = 465  # speaks TLS from the first byte
_ANSWER_SECONDS = 20
_PAUSES = (0.5, 2)  # before each further try
_MAX_ATTACHED_BYTES = 5 << 20
_MAX_SUBJECT = 160


@dataclass(frozen=True)
class Mailer:
    host: str
    port: int
    sender: str
    recipients: Sequence[str]
    user: str | None
    password: str = field(repr=False)
    tls: MailTls

    def __call__(self, result: RunResult, directory: Path | None) -> str:
        message = _compose(result, directory, self.sender, self.recipients)
        pauses = list(_PAUSES)
        while True:
            is_sending = False
            try:
                with self._connect() as server:
                    is_sending = True
                    refused = server.send_message(message, self.sender, list(self.recipients))
                break
            except OSError as error:  # the errors of smtplib and ssl are among these
                if not (pauses and _is_worth_retrying(error, is_sending)):
                    raise DeliveryError(
                        f"no mail went through {self.host}: {self._why(error)}"
                    ) from None
            time.sleep(pauses.pop(0))
        if refused:
            raise DeliveryError(f"{self.host} refused mail to {', '.join(refused)}; the rest went")
        return f"mailed to {', '.join(self.recipients)}"

    @contextmanager
    def _connect(self) -> Iterator[smtplib.SMTP]:
        """Yields a connection that is ready for mail."""
        context = ssl.create_default_context()
        if self.tls == "unverified":
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        from_start = self.port == _TLS_PORT and self.tls != "none"
        server = (
            smtplib.SMTP_SSL(self.host, self.port, timeout=_ANSWER_SECONDS, context=context)
            if from_start
            else smtplib.SMTP(self.host, self.port, timeout=_ANSWER_SECONDS)
        )
        with closing(server):
            server.ehlo_or_helo_if_needed()
            if self.tls != "none" and not from_start and (self.user or server.has_extn("starttls")):
                server.starttls(context=context)  # fails if not offered, before any password
            if self.user:
                server.login(self.user, self.password)
            yield server
            with suppress(OSError):  # the mail is accepted, and must not go twice
                server.quit()

    def _why(self, error: OSError) -> str:
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            return f"it refused {', '.join(error.recipients)}"
        if isinstance(error, smtplib.SMTPResponseException):
            said = os.fsencode(error.smtp_error)
            return f"it answered {error.smtp_code} {quote_answer(said, [self.password])}"
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"{error.strerror}; set SSL_CERT_FILE, or give --smtp-tls unverified"
        if isinstance(error, ssl.SSLError) and not self.user:
            return f"{error.strerror or error}; --smtp-tls none sends without TLS"
        return str(error.strerror or error)


def make_mailer(
    recipients: Sequence[str], server: str | None, sender: str | None, tls: MailTls = "verified"
) -> Mailer:
    if not server:
        raise UsageError("--notify-email needs --smtp-server or $RINGCHECK_SMTP_SERVER")
    try:
        parts = urlsplit(f"//{server.strip()}")
        host, port = parts.hostname, parts.port
        valid = host and host.encode("idna") and parts.username is None and not parts.path
    except ValueError:
        valid = False
    if not (valid and host):
        raise UsageError("--smtp-server takes HOST or HOST:PORT, like smtp.example.com:587")
    user, password = os.environ.get(_USER_VARIABLE), os.environ.get(PASSWORD_VARIABLE, "")
    if bool(user) != bool(password) or not f"{user}{password}".isascii():
        raise UsageError(
            f"set both ${_USER_VARIABLE} and ${PASSWORD_VARIABLE} in ASCII, or neither"
        )
    if user and tls == "none":
        raise UsageError(
            "--smtp-tls none would send the password in the clear; "
            f"unset ${_USER_VARIABLE} and ${PASSWORD_VARIABLE}, or use TLS"
        )
    sender = sender or (user if user and "@" in user and user.isprintable() else recipients[0])
    return Mailer(host, port or _SUBMISSION_PORT, sender, recipients, user, password, tls)


def _is_worth_retrying(error: OSError, was_sending: bool) -> bool:
    """A line that broke or fell silent during the mail may have delivered it."""
    if isinstance(error, smtplib.SMTPResponseException):
        return 400 <= error.smtp_code < 500
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return all(400 <= code < 500 for code, _ in error.recipients.values())
    broken = ConnectionError | TimeoutError | smtplib.SMTPServerDisconnected
    return isinstance(error, broken) and not was_sending


def _compose(
    result: RunResult, directory: Path | None, sender: str, recipients: Sequence[str]
) -> EmailMessage:
    lines = digest(result)
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    # `=?` would begin an encoded word, which may stand for a line break.
    subject = one_line(f"{lines.title}: {lines.reason}", _MAX_SUBJECT).replace("=?", "= ?")
    message["Subject"] = subject
    message["From"] = sender
    message["To"] = ", ".join(recipients)
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    path = directory and directory / "report.html"
    report = _report_if_small(result, path)
    notes = [lines.link] if lines.link else []
    if not report:
        where = path.absolute() if path else "`ringcheck report`"
        notes.append(one_line(f"The report is too large to attach; see {where}"))
    paragraphs = (
        [lines.title, lines.reason],
        lines.origins,
        lines.problems,
        lines.advice,
        lines.facts,
        notes,
    )
    message.set_content("\n\n".join("\n".join(each) for each in paragraphs if each) + "\n")
    if report:
        message.add_attachment(report, "text", "html", filename="report.html")
    return message


def _report_if_small(result: RunResult, path: Path | None) -> bytes | None:
    try:
        report = path.read_bytes() if path else render_html(result)
    except OSError:  # a killed run has none
        report = render_html(result)
    return report if len(report) <= _MAX_ATTACHED_BYTES else None
