import numpy as np
import pytest

from summarize import Pair, score

pandas, datasets = pytest.importorskip("pandas"), pytest.importorskip("datasets")
COLUMNS = {"a": ["the cat", "a dog"], "b": ["one", "two"]}


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (COLUMNS, r"mapping\["),
        (pandas.DataFrame(COLUMNS), "one of its columns"),
        (datasets.Dataset.from_dict(COLUMNS), "one of its columns"),
        (datasets.Dataset.from_dict(COLUMNS).data.table, "one of its columns"),
        ({"a", "b"}, "no order"),
        (frozenset("ab"), "no order"),
        (b"ab", "the texts themselves"),
    ],
)
def test_what_would_give_its_keys_or_any_order_is_refused_with_what_to_pass(given, remedy):
    for name, arguments in {
        "predictions": (given, ["a", "b"]),
        "references": (["a", "b"], given),
        "a row of references": (["a"], [given]),
    }.items():
        with pytest.raises(TypeError, match=f"^{name} must be .*{remedy}"):
            score(*arguments)


def test_a_pair_is_not_two_references():
    with pytest.raises(TypeError, match="faq"):
        score(["a"], [Pair("a", "b")])


@pytest.mark.parametrize(
    "kind",
    [
        tuple,
        iter,
        np.array,
        lambda texts: pandas.Series(texts, index=["columns", "x"]),
        lambda texts: datasets.Dataset.from_dict({"a": texts})["a"],
        lambda texts: dict(enumerate(texts)).values(),
    ],
)
def test_any_ordered_texts_are_scored_as_a_list_is(kind):
    ours, theirs = ["the cat", "a dog"], ["the cow", "a dog"]
    assert score(kind(ours), kind(theirs)) == score(ours, theirs)
    assert score(["a dog"], [kind(theirs)]) == score(["a dog"], [theirs])
