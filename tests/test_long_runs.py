"""Texts with a long run of one character. A pattern that read one twice over would take hours."""

import io

import pytest

from summarize import Pair, score
from summarize.data.corpus.negatives import FocusFinder
from summarize.runtime.spreadsheets import SheetWriter
from tests.support import restored

RUN = 400_000


@pytest.mark.parametrize("character", " )")
@pytest.mark.parametrize("stop", ".।")
def test_scoring(character, stop):
    text = f"one{character * RUN}two{stop}{character * RUN} three"
    assert score([text], [f"three{stop} one two{stop}"])["rougeLsum"]["f1"] == 100


def test_finding_a_focus():
    pair = Pair("gout and flu", f"gout{' ' * RUN};flu")
    assert FocusFinder([pair])(pair) == (0, 4)


def test_guarding_a_spreadsheets_cell():
    SheetWriter(file := io.StringIO()).write([f"-{'1' * RUN}x"])
    assert file.getvalue().startswith("\ufeff'-1")


def test_reading_a_stored_warning():
    wording = "<unk>: " * RUN
    assert restored(wording).text() == wording
