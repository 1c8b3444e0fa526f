import pytest

from summarize.evaluation.result import examine


@pytest.mark.parametrize(
    ("summary", "failed"),
    [
        (" ", ["empty"]),
        ("gout and flu and flu and flu", ["repetitive"]),
        ("Type 1 diabetes or type 2 diabetes?", []),
    ],
)
def test_each_heuristic(summary, failed):
    assert examine(["a source"], [summary], [False]) == [failed]


def test_one_summary_for_three_sources_counts_but_not_for_one_source_three_times():
    sources = ["a x", "a y", "a z", "b", "b", "b"]
    found = examine(sources, ["a", "A", " a", "b", "b", "b"], [False] * 5 + [True])
    assert found == [["same"]] * 3 + [[], [], ["cut_off"]]
