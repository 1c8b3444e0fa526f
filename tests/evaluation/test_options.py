"""The options that match a paper's way of scoring."""

import json
from pathlib import Path

import pytest
from rouge_score.rouge_scorer import RougeScorer

from summarize import score

KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
OURS, THEIRS = "A dog runs. The cats sat.\r\nIt ended", "The cat sat. A dog running.\nIt ended"


def f1s(found):
    return pytest.approx([found[key]["f1"] for key in KEYS])


def plain(reference, prediction, stem=True):
    found = RougeScorer(list(KEYS), use_stemmer=stem).score(reference, prediction)
    return [100 * found[key].fmeasure for key in KEYS]


def test_without_stems_and_with_a_sentence_a_line_it_is_rouge_score_as_it_comes(cli):
    Path("p.jsonl").write_text(json.dumps({"prediction": OURS, "summary": THEIRS}))
    files = ("--predictions", "p.jsonl", "--references", "p.jsonl")
    found = json.loads(cli("score", *files, "--no-stem", "--sentences", "lines", "--json")[1])
    assert found == score([OURS], [THEIRS], no_stem=True, sentences="lines")
    assert plain(THEIRS, OURS, stem=False) == f1s(found)
    assert "|tokenizer:porter|stem:no|sentences:lines|" in found["signature"]
    assert plain(THEIRS, OURS) == f1s(score([OURS], [THEIRS], sentences="lines"))
    assert score([OURS], [THEIRS])["rougeLsum"]["f1"] == 100


def test_several_references_count_by_the_rule_that_the_signature_names():
    references = ["a b x y z", "d c b a"]
    each = [plain(text, "a b c d") for text in references]
    expected = {
        "best": list(map(max, *each)),
        "mean": [(a + b) / 2 for a, b in zip(*each, strict=True)],
        "best-rouge1": each[1],
    }
    assert len(set(map(tuple, expected.values()))) == 3
    for rule, scores in expected.items():
        found = score(["a b c d"], [references], references_rule=rule)
        assert scores == f1s(found)
        assert found["signature"].endswith(f"|references:{rule}-of-2")


@pytest.mark.parametrize(
    ("tokenizer", "ours", "theirs"), [("porter", "боль", "боль"), ("unicode", "cats", "cat")]
)
def test_a_named_tokenizer_is_used_whatever_the_references_are(tokenizer, ours, theirs):
    found = score([ours], [theirs], rouge_tokenizer=tokenizer)
    assert (found["rouge1"]["f1"], score([ours], [theirs])["rouge1"]["f1"]) == (0, 100)
    assert f"|tokenizer:{tokenizer}|" in found["signature"]
