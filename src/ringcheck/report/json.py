"""JSON, as result.json holds it and every `--json` prints it."""

import json
import sys

import msgspec


def render_json(document: object) -> bytes:
    try:
        return msgspec.json.format(msgspec.json.encode(document, enc_hook=str), indent=1) + b"\n"
    except UnicodeEncodeError:  # json, unlike msgspec, can write a file name that is not UTF-8
        return json.dumps(msgspec.to_builtins(document, enc_hook=str), indent=1).encode() + b"\n"


def print_json(document: object) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.buffer.write(render_json(document))
