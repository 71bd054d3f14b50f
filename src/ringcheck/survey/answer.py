"""A host's facts on their way through a launcher's output.

A launcher puts a tag before each line, and also into a line that it happens to read in two parts.
Base64 has no character of a tag's end, and zlib's checksum shows an answer that was cut or mixed.
"""

import base64
import json
import re
import zlib

import msgspec

from ringcheck.survey.facts import HostFacts

_BEGIN, _END = "ringcheck-survey-1{", "}"


def encode_answer(facts: HostFacts) -> str:
    # Through `json`, which unlike msgspec can carry a path that is not UTF-8.
    payload = base64.encodebytes(
        zlib.compress(json.dumps(msgspec.to_builtins(facts)).encode())
    ).decode()
    return f"\n{_BEGIN}\n{payload}{_END}\n"


def decode_answer(output: str) -> HostFacts | None:
    """Returns None unless the output holds a whole answer in this format."""
    if not (begin := re.search(f"^(.*?){re.escape(_BEGIN)}", output, re.M)):
        return None
    payload = output[begin.end() :].replace(begin[1], "").partition(_END)[0]
    try:
        return msgspec.convert(json.loads(zlib.decompress(base64.b64decode(payload))), HostFacts)
    except (ValueError, zlib.error, msgspec.ValidationError):
        return None
