import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from summarize.data.tokens.ragged import Ragged
from summarize.data.tokens.windows import Windowing, windows_of


@given(
    st.lists(st.integers(7, 400), min_size=1, max_size=4),
    st.integers(12, 130),
    st.integers(0, 4),
    st.integers(0, 2),
)
def test_every_token_keeps_one_state_that_saw_its_neighbours(lengths, size, head, tail):
    sources = Ragged(np.arange(sum(lengths)), np.array(lengths))
    rows, kept = windows_of(sources, windowing := Windowing(size, head, tail))
    if max(lengths) <= size:
        assert (rows is sources, kept) == (True, None)
        return
    assert rows.ids[kept].tolist() == sources.ids.tolist()
    assert rows.lengths.max() <= size
    source_of = np.repeat(np.arange(len(lengths)), lengths)
    window_of = np.repeat(np.arange(len(rows)), rows.lengths)
    for token, place in enumerate(kept):
        source, window = set(sources[source_of[token]]), rows[window_of[place]].tolist()
        frame = sorted(source)[:head] + sorted(source)[len(source) - tail :]
        near = range(token - windowing.margin, token + windowing.margin + 1)
        assert window == sorted(set(window) & source)
        assert set(frame) <= set(window)
        assert token in frame or source & set(near) <= set(window)


def test_the_cost_of_windows_is_linear():
    sources = [Ragged(np.zeros(n, np.int32), np.array([n])) for n in (4_000, 16_000, 1_000_000)]
    for source in sources:
        assert len(windows_of(source, Windowing(1024, 1, 1)).rows.ids) < 1.15 * len(source.ids)
