"""Any text survives any format, and any bytes give pairs or a clear error."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from summarize import UserError
from summarize.data.formats import json_files
from tests.data.writers import WRITERS, read, records, saved

AWKWARD = [
    *("NA", "null", "None", "nan", "#N/A", "TRUE", "007", "1e3", "1.50", "2024-01-02", "=1+1"),
    *('"', '""', '"a"', "a,b", "a;b", "a\tb", "a\nb", "a\r\nb", "a\rb", "a\0b", "a\u2028\x85b"),
    *("_x000D_", "x005F_", "\ufeffa", "{", "[1]", "sep=;", "\\", "\x1a", "😀", "50 µg"),
]
pieces = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=8), min_size=1, max_size=3)
texts = pieces.map(lambda found: "".join(found).strip()).filter(bool)
some_pairs = st.lists(st.tuples(texts, texts).filter(("chq", "faq").__ne__), min_size=1, max_size=4)
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
SEEDS = {name: write([('a, "b"\nc', "é?"), ("second", "2")]) for name, write in WRITERS.items()}


# Drawing an example costs more than reading it, so each is given to every format.
@in_one_folder
@given(some_pairs)
@example([(text, text) for text in AWKWARD])
def test_any_stripped_text_survives(pairs):
    for name, write in WRITERS.items():
        assert read(saved(name, write(pairs))) == pairs, name


@in_one_folder
@given(some_pairs)
def test_any_line_survives_in_aligned_files(pairs):
    pairs = [tuple(f"x{text}x".replace("\n", " ").replace("\r", " ") for text in p) for p in pairs]
    for side, name in enumerate(["a.source", "a.target"]):
        Path(name).write_bytes("\r\n".join(pair[side] for pair in pairs).encode())
    assert read("a.source") == pairs


@in_one_folder
@given(some_pairs, st.integers(1000, 1040), st.sampled_from([None, 2]))
def test_json_reads_the_same_wherever_its_window_ends(monkeypatch, pairs, limit, indent):
    monkeypatch.setattr(json_files, "RECORD_CHARACTERS", limit)
    rows = [row | {"n": [-1.5e-7, 123456789012, True, None]} for row in records(pairs)]
    assert read(saved("a.json", json.dumps(rows * 20, indent=indent))) == pairs * 20
    assert read(saved("a.json", '{"chq": [-1.5e-7], "faq": [1234]}')) == [("-1.5e-7", "1234")]


def test_a_repeated_key_hides_no_rows():
    rows = json.dumps(records([("a", "b")]))
    with pytest.raises(UserError, match="the key 'data' is given twice"):
        read(saved("a.json", f'{{"data": {rows}, "data": {rows}}}'))


def gives_pairs_or_a_clear_error(name, content):
    Path(name).write_bytes(content)
    try:
        pairs = read(name)
    except UserError as error:
        assert name in str(error)
    else:
        assert pairs
        assert all(text and text == text.strip() for pair in pairs for text in pair)


@in_one_folder
@given(st.binary(max_size=60))
def test_any_bytes_give_pairs_or_a_clear_error(content):
    for name in ("a.json", "a.csv", "a.tsv", "a.txt", "a.xlsx", "a.gz"):
        gives_pairs_or_a_clear_error(name, content)


@in_one_folder
@given(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_file_gives_pairs_or_a_clear_error(where, dropped, added):
    for name, whole in SEEDS.items():
        at = int(where * len(whole))
        gives_pairs_or_a_clear_error(name, whole[:at] + added + whole[at + dropped :])
