"""Checks of the fields that were chosen by their names, against what the table holds."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from summarize.data import fields
from summarize.data.table import LISTS, Row, Table, Unusable, as_text, value_of
from summarize.runtime.logging import doubt, quietly

_TASKS = ("instruction", "instructions", "prompt", "query", "task", "aspect")
# In characters: the longest that a title or a label is, and the shortest that a document is.
_LONGEST_LABEL, _SHORTEST_DOCUMENT = 100, 60
_WORDS = re.compile(r"[^\W\d_] +[^\W\d_]|[\u0e00-\u9fff]")
_LIST_AS_TEXT = re.compile(r"""\[["'].*["']]""", re.DOTALL)
_REVIEWED = re.compile(r"\b(?:correct|edit|fix|revis|rewrit|final|gold|human|approved|improved)")
# What `predict` writes after a prediction.
_OURS = re.compile(r"candidates|candidate_\d+|unsupported|left_out")


def check_source(table: Table, source: str, summaries: Sequence[str] = ()) -> None:
    """Refuse a guessed `source` that is only a label, or that leaves out each row's task."""
    others = [name for name in table.fields if name not in (source, *summaries)]
    usual = set(fields.recognised(others, []))
    unknown = [name for name in others if name not in usual]
    lengths = {name: _length(table, name) for name in unknown if _has_words(table, name)}
    ours, summary = _length(table, source), max((_length(table, s) for s in summaries), default=0)
    if lengths and ours < max(_LONGEST_LABEL, summary):
        longest = max(lengths, key=lengths.__getitem__)
        if lengths[longest] > max(2 * ours, summary, _SHORTEST_DOCUMENT):
            doubt(
                f"{table.label}: {source!r} has a usual name for the source, but its texts are "
                f"short, and those of {longest!r} are far longer. Name the source with "
                "--source-field."
            )
    for task in (name for name in others if fields.plain(name) in _TASKS):
        if _varies(table, task, source):
            doubt(
                f"{table.label}: {task!r} differs between the rows, so a summary may depend on it. "
                f'Pass --source-template "{{{task}}}\\n{{{source}}}" to read both, or '
                f"--source-field {source} to leave it out."
            )


def check_not_lists(table: Table, name: str) -> None:
    """Refuse a field whose texts are all lists as Python prints them."""
    values = [_value(row, name) for row in table.first_rows]
    if values and all(isinstance(v, str) and _LIST_AS_TEXT.fullmatch(v) for v in values):
        doubt(
            f"{table.label}: the texts of {name!r} are lists that were saved as text, with their "
            "brackets and quotes. Save the data as JSON Lines, or pass --source-field and "
            "--target-field to read them as they stand."
        )


def check_unreviewed(table: Table, used: Sequence[str]) -> None:
    """Refuse to learn from `prediction` where another field may hold its corrections."""
    after = table.fields[table.fields.index("prediction") + 1 :]
    for name in table.fields:
        may_be = name in after or _REVIEWED.search(fields.plain(name))
        if not may_be or name in used or _OURS.fullmatch(name):
            continue
        with quietly():  # A reviewer may have left most rows blank.
            is_filled = any(_WORDS.search(_text(row, name)) for row in table.rows([name]))
        if is_filled:
            doubt(
                f"{table.label}: 'prediction' would be learnt as the summary, but {name!r} may "
                "hold better ones. Rename the field to learn from as 'summary'."
            )


def _value(row: Row, name: str) -> object:
    with suppress(Unusable):
        return value_of(row[1], name)
    return None


def _text(row: Row, name: str) -> str:
    value = _value(row, name)
    return " ".join(map(as_text, value)) if isinstance(value, LISTS) else as_text(value)


def _texts(table: Table, name: str) -> Iterator[str]:
    return (_text(row, name) for row in table.first_rows)


def _length(table: Table, name: str) -> float:
    return sum(map(len, _texts(table, name))) / max(1, len(table.first_rows))


def _has_words(table: Table, name: str) -> bool:
    """Whether a field holds prose, and not numbers, addresses or an object of other facts."""
    is_object = any(isinstance(_value(row, name), dict) for row in table.first_rows)
    return not is_object and any(map(_WORDS.search, _texts(table, name)))


def _varies(table: Table, name: str, source: str) -> bool:
    """Whether a field differs between rows by more than a copy of the source."""
    seen = set()
    with quietly():
        for row in table.rows([name, source]):
            seen.add(_text(row, name).replace(_text(row, source), "").strip().casefold())
            if len(seen - {""}) > 1:
                return True
    return False
