"""Posts a run to a webhook of Teams or Slack, in elements that read no markup."""

import html
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ringcheck.model.errors import DeliveryError
from ringcheck.model.run.result import RunResult, Verdict
from ringcheck.publish.digest import Digest, digest
from ringcheck.publish.http import host_of, send

_MAX_SLACK_SECTION = 3000
_TEAMS_COLOURS: dict[Verdict, str] = {"passed": "Good", "failed": "Attention"}
_LINK_TITLE = "Open the CI run"


def post_to_chat(url: str, result: RunResult, _directory: Path | None) -> str:
    lines = digest(result)
    message = _slack_message(lines) if _is_slack(url) else _teams_message(lines, result.verdict)
    try:
        send("POST", url, json=msgspec.json.encode(message))
    except DeliveryError as error:
        raise DeliveryError(f"the webhook failed: {error}") from None
    return f"the webhook at {host_of(url)} accepted the message"


def _is_slack(url: str) -> bool:
    """By the path too, so that it holds behind a relay."""
    slack_host = host_of(url).endswith((".slack.com", ".slack-gov.com"))
    return slack_host or urlsplit(url).path.startswith("/services/")


def _teams_message(lines: Digest, verdict: Verdict) -> dict[str, Any]:
    def paragraph(text: str, spacing: str, **style: object) -> dict[str, Any]:
        # A TextBlock or a FactSet would read Markdown; a TextRun does not.
        run = {"type": "TextRun", "text": text, **style}
        return {"type": "RichTextBlock", "spacing": spacing, "inlines": [run]}

    colour = _TEAMS_COLOURS.get(verdict, "Warning")
    link = [{"type": "Action.OpenUrl", "title": _LINK_TITLE, "url": lines.link}]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": [
            paragraph(lines.title, "None", size="Large", weight="Bolder", color=colour),
            paragraph(lines.reason, "Small"),
            *(paragraph(text, "Small") for text in lines.origins),
            *(paragraph(text, "Small", fontType="Monospace") for text in lines.problems),
            *(paragraph(text, "Small", fontType="Monospace") for text in lines.advice),
            *(paragraph(text, "Small", size="Small", isSubtle=True) for text in lines.facts),
        ],
        "actions": link if lines.link else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _slack_message(lines: Digest) -> dict[str, Any]:
    def text(*paragraphs: str, limit: int = _MAX_SLACK_SECTION) -> dict[str, Any]:
        escaped = html.escape("\n".join(paragraphs), quote=False)
        return {"type": "plain_text", "text": escaped[:limit], "emoji": False}

    sections = [[lines.reason, *lines.origins], lines.problems, lines.advice]
    if not lines.origins:
        sections = [[lines.reason, *lines.problems]]
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": text(lines.title, limit=150)},
        *({"type": "section", "text": text(*section)} for section in sections if section),
        {"type": "context", "elements": [text(fact) for fact in lines.facts]},
    ]
    if lines.link:
        link = {"type": "mrkdwn", "text": f"<{html.escape(lines.link)}|{_LINK_TITLE}>"}
        blocks.append({"type": "section", "text": link})
    return {"text": text(lines.title, lines.reason)["text"], "mrkdwn": False, "blocks": blocks}
