from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from summarize import Pair, UserError, load_dataset, score
from summarize.config.schema import Scoring
from summarize.evaluation.baselines import baselines, best_constant
from summarize.evaluation.metrics import lcs
from summarize.evaluation.metrics.rouge import Rouge
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.words import EnglishWords, sentences

METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")


def f1(prediction, reference, metric="rouge1"):
    return round(score([prediction], [reference])[metric]["f1"], 2)


def test_a_prediction_is_scored_against_the_whole_reference():
    assert f1("a b c d", "a b c d e f g h i j") == 57.14


def test_lsum_splits_sentences_without_a_download():
    texts = "The cat sat. A dog ran.", "A dog ran. The cat sat."
    assert (f1(*texts, "rougeL"), f1(*texts, "rougeLsum")) == (50, 100)


def test_sentences_do_not_end_at_titles_initials_or_decimals():
    text = 'Dr. Lee of the U.S. Army gave 2.5 mg. "Why?" he asked\nok'
    expected = ["Dr. Lee of the U.S. Army gave 2.5 mg.", '"Why?"', "he asked", "ok"]
    assert sentences(text) == expected


@given(st.text('ab .!?\n\r"。é', max_size=30))
def test_splitting_sentences_loses_only_white_space(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


TEXTS = st.text("abc    \n", max_size=90) | st.text("abcdefgh" + " " * 30 + "\n", min_size=150)


@settings(max_examples=300)
@given(TEXTS, TEXTS.filter(str.strip))
def test_any_lines_score_exactly_as_in_rouge_score(prediction, reference):
    """Few words, so that many subsequences are equally long, and only one gives the same union."""
    expected = RougeScorer(list(METRICS)).score(reference, prediction)
    with patch.object(lcs, "_COLUMNS_KEPT", 3):
        asked = Scoring(sentences="lines", no_stem=True)
        found = Rouge(asked).score([prediction], [[reference]], [])
    table = np.stack([found.details["precision"], found.details["recall"], found.table], axis=2)
    assert table[0].tolist() == [[100 * x for x in expected[metric]] for metric in METRICS]


@given(st.text() | st.text("abeginsy 19İK’-\n"), st.booleans())
def test_english_words_are_those_of_rouge_scores_tokenizer(text, stemming):
    assert EnglishWords(stemming).tokenize(text) == DefaultTokenizer(stemming).tokenize(text)


def test_english_scores_equal_rouge_scores_own():
    predictions, references = zip(*load_dataset("sample")[0], strict=True)
    scorer = RougeScorer(list(METRICS), use_stemmer=True)
    (found,) = Scorer()(predictions, references).by_metric.values()
    table = np.stack([found.details["precision"], found.details["recall"], found.table], axis=2)
    for row, *texts in zip(table, references, predictions, strict=True):
        split = scorer.score(*("\n".join(sentences(text)) for text in texts))
        expected = scorer.score(*texts) | {"rougeLsum": split["rougeLsum"]}
        assert row.tolist() == [[100 * x for x in expected[metric]] for metric in METRICS]


@pytest.mark.parametrize(
    "text", ["Что вызывает головную боль?", "头痛的原因是什么？", "सिरदर्द का कारण"]
)
def test_identical_texts_in_another_script_score_100(text):
    found = score([text], [text])
    assert [found[metric]["f1"] for metric in METRICS] == [100] * 4
    assert "tokenizer:unicode|" in found["signature"]
    assert 0 < f1(text[:8], text) < 100 if " " in text else f1(text[:2], text) == 40


def test_a_few_foreign_references_leave_english_scores_as_they_are():
    found = Scorer()(["run 5 g", "cats", "боль"], ["running 5 µg", "cat", "боль"])
    assert found.by_pair("rouge1").tolist() == [100] * 3
    assert "tokenizer:porter+unicode|" in found.signature


def test_the_score_is_the_mean_and_the_interval_is_seeded_and_of_the_right_width():
    predictions, references = ["a"] * 100 + ["b"] * 300, ["a"] * 400
    found = score(predictions, references)
    assert found == score(predictions, references)
    assert found["rouge1"]["f1"] == 25
    half = 1.96 * 100 * np.sqrt(0.25 * 0.75 / 400)
    assert found["rouge1"]["ci95"] == pytest.approx([25 - half, 25 + half], abs=0.6)


def test_an_empty_prediction_scores_0_and_is_counted():
    found = score(["a", " "], ["a", "a"])
    assert (found["count"], found["empty"], found["rouge1"]["f1"]) == (2, 1, 50)


def test_unequal_counts_and_bare_strings_are_refused():
    with pytest.raises(UserError, match="1 predictions and 2 references"):
        score(["a"], ["a", "b"])
    with pytest.raises(TypeError, match="predictions"):
        score("ab", "ab")


@pytest.mark.parametrize(
    ("summary", "name"), [("One two.", "First 2 words"), ("One two. Three.", "First 2 sentences")]
)
def test_the_opening_matches_the_references(summary, name):
    (lead,) = baselines([Pair("One two. Three. Four five.", summary)], None, Scorer())
    assert (lead.name, lead.scores.mean("rouge1")) == (name, 100)


def test_the_constant_is_the_training_summary_that_does_best_on_validation():
    train = [Pair("", text) for text in ("common", "common", "what is gout", "where to go")]
    assert best_constant(train, [Pair("", "what is flu"), Pair("", "what now")]) == "what is gout"


def test_of_several_references_the_best_counts_as_in_rouge_score():
    predictions = ["the cat sat down", "dogs run"]
    references = [["down sat cat the", "the cat slept"], "a dog ran"]
    scorer, found = RougeScorer(list(METRICS), use_stemmer=True), score(predictions, references)
    direct = [
        scorer.score_multi(references[0], predictions[0]),
        scorer.score(references[1], predictions[1]),
    ]
    for metric in METRICS:
        for at, part in enumerate(("precision", "recall", "f1")):
            assert found[metric][part] == pytest.approx(50 * sum(d[metric][at] for d in direct))
    assert found["signature"].endswith("|references:best-of-2")
    assert score(["a"], [["a"]]) == score(["a"], ["a"])
    with pytest.raises(TypeError, match="one or more strings"):
        score(["a"], [[]])
