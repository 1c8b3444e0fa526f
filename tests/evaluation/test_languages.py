"""Scores beyond English. The texts here are model-written."""

import os
import unicodedata
from pathlib import Path

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from summarize import load_dataset, score
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.words import language_of, sentences

ENGLISH = "rouge-score:0.1.2|tokenizer:porter|sentences:punct1|ci:bootstrap1000-seed0"
VIETNAMESE = "Bệnh nhân bị đau đầu từ hôm qua"
RUSSIAN = "Что вызывает головную боль"


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("prediction", "reference"),
    [
        ("tôi đến nhà", "tối đen nhã"),
        ("bàn má", "bán mã"),
        ("łąka", "Mąka jest droga"),
        ("být říci", "Byt má řeči jen pro sebe"),
        ("kış", "Bir kuş gördüm"),
        ("kör", "Kár érte, nem jön"),
        ("pâte", "Il a mangé du pâté à la fête"),
    ],
)
def test_words_that_differ_in_their_accents_are_other_words(prediction, reference, form):
    reference = unicodedata.normalize(form, reference)
    found = score([prediction], [reference])
    assert (found["rouge1"]["f1"], "|tokenizer:unicode|" in found["signature"]) == (0, True)
    assert score([unicodedata.normalize("NFC", reference)], [reference])["rougeL"]["f1"] == 100


@pytest.mark.parametrize(
    "references",
    [
        ["Sjögren's syndrome treatments?"],
        ["naïve café owners"],
        ["What are the causes of Ménière's, Behçet's and Sjögren's diseases?"],
        ["The ﬁrst proofs of Erdős and Rényi"],
        ["Sjögren, Ménière, Behçet", *["What are the treatments for it?"] * 3],
    ],
)
def test_english_with_a_few_accents_equals_rouge_scores_own(references):
    prediction = "the treatment of Sj gren, a caf owner, causing proof"
    found, own = (
        Scorer()([prediction] * len(references), references),
        RougeScorer(["rouge1"], use_stemmer=True),
    )
    expected = [100 * own.score(text, prediction)["rouge1"].fmeasure for text in references]
    assert (found.by_pair("rouge1").tolist(), found.signature) == (expected, ENGLISH)


@pytest.mark.skipif("MEQSUM" not in os.environ, reason="MEQSUM names no folder")
def test_meqsum_keeps_the_english_signature():
    pairs = [pair for split in load_dataset(Path(os.environ["MEQSUM"])) for pair in split]
    assert score([""] * len(pairs), [pair.faq for pair in pairs])["signature"] == ENGLISH


def test_the_language_is_that_of_all_the_references_in_any_order():
    references = ["toi di", "ok", VIETNAMESE, "bán mã"]
    for order in (references, references[::-1]):
        assert "|tokenizer:unicode|" in score(order, order)["signature"]


@pytest.mark.parametrize("foreign", [VIETNAMESE, RUSSIAN])
def test_each_of_a_pairs_references_is_read_in_its_own_language(foreign):
    for row in (["the cats", foreign], [foreign, "the cats"]):
        found = Scorer()([foreign, "the cat", "dogs"], [row, row, "dog"])
        assert found.by_pair("rouge2").tolist() == [100, 100, 0]
        assert found.by_pair("rouge1")[2] == 100
        assert "|tokenizer:porter+unicode|" in found.signature


@pytest.mark.parametrize("stop", "۔؟।॥։።။។｡．‼")
@pytest.mark.parametrize("after", [" ", "", "” "])
def test_any_scripts_full_stop_ends_a_sentence(stop, after):
    one, other = f"кот спал{stop}{after}", f"пёс бежал{stop}{after}"
    found = score([one + other], [other + one])
    assert (found["rougeL"]["f1"], found["rougeLsum"]["f1"]) == (50, 100)
    assert "|sentences:punct2|" in found["signature"]


def test_a_wide_full_stop_in_a_number_ends_nothing():
    assert sentences("量は２．５です．次へ") == ["量は２．５です．", "次へ"]


def test_the_references_alone_choose_the_sentence_rule():
    assert score(["Yes‼ No।"], ["No. Yes."])["signature"] == ENGLISH
    assert "|sentences:punct1|" in score(["头痛。"], ["头痛。原因？"])["signature"]
    found = score(["कुत्ता भागा। बिल्ली सोई।"], ["बिल्ली सोई कुत्ता भागा"])
    assert (found["rougeLsum"]["f1"], "|sentences:punct2|" in found["signature"]) == (100, True)


@given(st.lists(st.sampled_from([*"aA .!?\n\r\t\"')。\u2003", "Dr", "e.g"])).map("".join))
def test_sentences_end_where_they_did_in_the_first_release(text):
    short = r"(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|\p{Lu})"
    end = rf"(?<=(?:(?<!\b{short})\.|[!?])[\"'”’)\]]*)\s+|(?<=[。！？])\s*|\s*[\r\n]\s*"
    expected = [sentence for sentence in regex.split(end, text.strip()) if sentence]
    assert sentences(text, "punct1") == sentences(text, "punct2") == expected


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("", "english"),
        ("Hypertension, on lisinopril 10 mg. No dyspnea.", "english"),
        ("Zoë's café in São Paulo opens at seven and serves porridge until nine.", "english"),
        ("Die Pumpe im Keller ist seit gestern undicht.", "other"),
        ("De pomp in de kelder lekt sinds gisteren.", "other"),
        ("La pompe de la cave fuit depuis hier et le patient demande une intervention.", "other"),
        ("La pompa della cantina perde da ieri.", "other"),
        ("Pompa di ruang bawah tanah bocor sejak kemarin.", "other"),
        ("Насос в подвале течёт.", "other"),
        ("地下室のポンプが漏れています。", "other"),
        ("地下室的水泵从昨天开始漏水。", "chinese"),
    ],
)
def test_the_language_for_a_model_is_told_without_accents_too(text, language):
    assert language_of([text]) == language
