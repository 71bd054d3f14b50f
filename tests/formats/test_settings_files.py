"""Sizes and YAML as people write them."""

from pathlib import Path

import pytest

from ringcheck import UsageError
from ringcheck.formats.yaml_file import read_yaml
from ringcheck.model.units import name_ranks, parse_size


def read(text, name="f.yaml"):
    Path(name).write_text(text)
    return read_yaml(Path(name))


@pytest.mark.parametrize(
    "text", ["1g", "1G", "1GB", "1GiB", " 1 gib ", "1024M", "1073741824", "1.0G"]
)
def test_sizes_are_binary(text):
    assert parse_size(text) == 1 << 30


@pytest.mark.parametrize("text", ["", "G", "-1", "1.5", "1,024", "1e3", "1GG", "9" * 19])
def test_what_is_no_size(text):
    with pytest.raises(UsageError):
        parse_size(text)


def test_ranks_are_named_in_spans():
    assert name_ranks([7, 0, 2, 1]) == "ranks 0-2, 7"


def test_scalars_stay_text_and_anchors_merge():
    text = "base: &b {x: no, y: 010}\nmine: {<<: *b, y: 1.10, z: ~, q: 'null'}"
    assert read(text)["mine"] == {"x": "no", "y": "1.10", "z": None, "q": "null"}


def test_spaces_pasted_from_a_web_page_are_spaces():
    assert read("a:\n\xa0\xa0b:\xa01") == {"a": {"b": "1"}}


@pytest.mark.parametrize(("text", "message"), [("\n", "is empty"), ('{"a": ', "not valid JSON")])
def test_a_json_file_that_was_cut_short_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        read(text, "f.json")


def laughs():
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    return "\n".join(["l0: &l0 x", *levels])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "f.yaml:2: the key 'a' stands twice"),
        ("a:\n\tb: 1", "f.yaml:2: not valid YAML"),
        ("- a", "at the top level"),
        ("a: " + "[" * 100_000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        (laughs(), "more than the limit"),
    ],
    ids=range(6),
)
def test_what_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        read(text)
