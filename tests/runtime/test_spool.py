import copy
import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize.runtime import spool
from summarize.runtime.spool import SpooledTexts


@given(st.lists(st.text(st.characters())), st.slices(8), st.sampled_from([1, 20, 1 << 20]))
def test_texts_behave_as_a_list_in_memory_and_on_disk(texts, span, room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "_BYTES_IN_MEMORY", room)
        found = SpooledTexts()
        for text in texts:
            found.append(text)
            assert found[0] == texts[0]  # Reading must not move the place of the next text.
    assert (list(found), found[span], list(reversed(found))) == (texts, texts[span], texts[::-1])
    assert texts == found == copy.deepcopy(found) != [*texts, ""]


def test_many_texts_are_neither_in_memory_nor_in_a_file_with_a_name(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    tracemalloc.start()
    found = SpooledTexts(f"{at} ’" * 2000 for at in range(1000))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_000_000
    assert found[-1] == "999 ’" * 2000
    assert os.name == "nt" or not list(tmp_path.iterdir())
