"""chrF and BLEU against sacreBLEU's public interface, on whole resampled corpora."""

import csv
import json
import os
from itertools import product, zip_longest
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from sacrebleu import BLEU, CHRF, sentence_bleu, sentence_chrf

from summarize import load_dataset, score
from summarize.config.schema import Scoring
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import paired_differences

BOTH = {"chrf": CHRF(), "bleu": BLEU()}
SCORER = Scorer(Scoring(metrics=tuple(BOTH)))
REFERENCES = ["a b c d e f g", "b c d e f", "c d e f g h i j", "d e f g", "e f g h i", "f g h i j"]
OURS = ["a b c d e", "b c d e f x", "c d e f", "", "e f g h", "f g h i j k l m n"]
THEIRS = ["a b x d e f g", "b c d", "c d e f g h x", "d e f g", "e", "f g x i j"]
ANOTHER_SEED = ["a b c d e f g", "b", "c d", "d e f", "e f x h i", "f g h i j"]


def corpus(key, predictions, references=REFERENCES):
    return BOTH[key].corpus_score(list(predictions), [list(references)]).score


def test_scores_and_signatures_are_sacrebleus_with_any_number_of_references():
    pairs = load_dataset("sample")[1]
    predictions = ["", *(pair.chq[:90] for pair in pairs[1:])]
    references = [[pair.faq, pair.chq[20:]][: 1 + at % 2] for at, pair in enumerate(pairs)]
    found = SCORER(predictions, references)
    for key, metric in BOTH.items():
        expected = metric.corpus_score(predictions, list(zip_longest(*references))).score
        assert found.summary()[key]["score"] == expected != found.by_pair(key).mean()
        assert f"sacrebleu-{key}:[{metric.get_signature()}]" in found.signature
    for key, of_one in (("chrf", sentence_chrf), ("bleu", sentence_bleu)):
        expected = [one.score for one in map(of_one, predictions, references)]
        assert found.by_pair(key).tolist() == expected


@pytest.mark.parametrize(
    ("text", "tokenizer"), [("头痛怎么治疗", "zh"), ("頭痛の治しかた", "char")]
)
def test_bleu_finds_the_words_of_a_script_without_spaces(text, tokenizer):
    found = score([text], [text], metrics="bleu")
    assert found["bleu"]["score"] == pytest.approx(100)
    assert f"|tok:{tokenizer}|" in found["signature"]


def test_intervals_are_of_resampled_corpora():
    random, texts = np.random.RandomState(0), np.array([OURS, REFERENCES], object)
    draws = [texts[:, random.randint(6, size=6)] for _ in range(1000)]
    expected = np.percentile([corpus("bleu", *draw) for draw in draws], [2.5, 97.5])
    assert SCORER(OURS, REFERENCES).summary()["bleu"]["ci95"] == pytest.approx(expected)


@pytest.mark.parametrize("seeds", [[OURS], [OURS, ANOTHER_SEED]])
def test_p_is_that_of_trying_every_swap_and_seeds_are_averaged_as_corpora(seeds):
    def gain(key, swaps, ours):
        swapped = [(b, a) if s else (a, b) for s, a, b in zip(swaps, ours, THEIRS, strict=True)]
        here, there = zip(*swapped, strict=True)
        return corpus(key, here) - corpus(key, there)

    tables = [SCORER(texts, REFERENCES).table for texts in (THEIRS, *seeds)]
    for key, found in zip(BOTH, paired_differences(tables[1:], tables[:1]), strict=True):
        gains = [fmean(gain(key, s, one) for one in seeds) for s in product((0, 1), repeat=6)]
        assert found.mean == pytest.approx(gains[0])
        assert found.p == pytest.approx(np.mean(np.abs(gains) > abs(gains[0]) - 1e-9), abs=0.015)


@pytest.mark.skipif("PUBLISHED" not in os.environ, reason="PUBLISHED names no folder of real data")
def test_the_400_judged_summaries_get_sacrebleus_scores(cli):
    (file,) = Path(os.environ["PUBLISHED"], "mts-judgements").glob("*Automatic-Summaries*")
    with file.open(encoding="utf-8-sig", newline="") as text:
        rows = [
            (row["Automatic Summary"], row["Reference Summary"]) for row in csv.DictReader(text)
        ]
    files = ("--predictions", file, "--references", file, "--prediction-field", "Automatic Summary")
    found = json.loads(cli("score", *files, "--metrics", *BOTH, "--json")[1])
    assert found["count"] == len(rows) == 400
    for key in BOTH:
        expected = corpus(key, *zip(*rows, strict=True))
        assert found[key]["score"] == pytest.approx(expected, abs=1e-9)
        print(key, found[key], expected)
