import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import summarize
from summarize import Pair, Summarizer, load_dataset
from summarize.decoding.reranking import Candidate, Reranker, _rouge_l, load_reranker
from summarize.runs.run import Run
from tests.support import QUICK, ROOT, read_json, read_jsonl, write_data

SCORER = RougeScorer(["rougeL"])
words = st.lists(st.sampled_from("abcdef"), max_size=70)
texts = st.lists(st.sampled_from("abcdefgh"), max_size=6).map(" ".join)


def rouge_l(one, other):
    return SCORER.score(one, other)["rougeL"].fmeasure


@given(st.lists(words, min_size=1, max_size=5), words)
def test_rouge_l_equals_rouge_scores(references, text):
    expected = [rouge_l(" ".join(reference), " ".join(text)) for reference in references]
    assert _rouge_l([text], references)[0] == pytest.approx(expected)


@given(
    st.lists(st.builds(Pair, texts, texts), min_size=1, max_size=12),
    texts,
    st.lists(st.builds(Candidate, texts, st.floats(-9, 0), st.integers(1, 9)), min_size=1),
)
def test_merits_equal_those_of_one_regression_for_each_candidate(pairs, source, candidates):
    counts = Counter(word for pair in pairs for word in set(pair.chq.split()))
    rarity = {w: np.log((len(pairs) + 1) / (n + 1)) for w, n in counts.items() if n >= 3}

    def features(text):
        row = np.array([weight * (word in text.split()) for word, weight in rarity.items()])
        return row / (np.linalg.norm(row) or 1)

    table = np.array([features(pair.chq) for pair in pairs])
    centred, expected = table - table.mean(axis=0), []
    shares = np.exp([c.log_probability for c in candidates])
    for text, log_probability, tokens in candidates:
        scores = [rouge_l(pair.faq, text) for pair in pairs]
        slopes = np.linalg.solve(centred.T @ centred + np.eye(len(rarity)), centred.T @ scores)
        agreement = np.average([rouge_l(c.text, text) for c in candidates], weights=shares)
        gain = (features(source) - table.mean(axis=0)) @ slopes
        expected.append(log_probability / tokens / 4 + agreement / 2 + gain)
    assert Reranker.fit(pairs).merits(source, candidates) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "pairs",
    [
        [Pair("cure it", "How to treat it"), Pair("why so", "What causes it")],
        [Pair("有什么办法", "如何治疗"), Pair("为何这样", "原因是啥")],
    ],
)
def test_between_equal_beams_it_prefers_the_wording_of_like_sources(pairs):
    reranker, tied = Reranker.fit(pairs * 4), [Candidate(pair.faq, -1, 1) for pair in pairs]
    assert [reranker.merits(pair.chq, tied).argmax() for pair in pairs] == [0, 1]


def test_it_keeps_a_thousand_pairs_from_all_over_the_data_and_no_rare_word():
    Reranker.fit([Pair(f"Rash, says name{n}", str(n)) for n in range(3000)]).save(Run(Path()))
    assert read_json(Path("reranker.json")) == {
        "format_version": 1,
        "summaries": [str(n) for n in range(0, 3000, 3)],
        "words": [["rash", "say"]] * 1000,
        "unicode": False,
    }


def test_a_reranker_of_format_version_1_keeps_its_choices():
    run = Path(shutil.copytree(ROOT / "tests/stored/version-1/finished", "run"))
    with (run / "config.toml").open("a") as file:
        file.write("rerank = true\n")
    stored = '{"format_version": 1, "summaries": ["a b", "c"], "words": [["cure"], []]}'
    (run / "reranker.json").write_text(stored)
    candidates = [Candidate("a b", -2, 2), Candidate("c", -2, 1)]
    # The sources lie at 0.5 and -0.5 about their mean, so the slope is 0.5 / (0.5 + 1).
    expected = [-1 / 4 + 1 / 4 + 0.5 / 3, -2 / 4 + 1 / 4 - 0.5 / 3]
    assert load_reranker("run", None).merits("Cures", candidates) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("summaries", "stated", "tells_apart"),
    [
        (["bán cửa mã", "bàn của má"], {"unicode": True}, True),
        (["bán cửa mã", "bàn của má"], {}, False),
        (["один", "два"], {}, True),
    ],
)
def test_a_stored_reranker_keeps_its_tokenizer(summaries, stated, tells_apart):
    run = Run(Path(shutil.copytree(ROOT / "tests/stored/version-1/finished", "run")))
    with (run.path / "config.toml").open("a") as file:
        file.write("rerank = true\n")
    stored = {"format_version": 1, "summaries": summaries * 4, "words": [["one"], ["two"]] * 4}
    run.reranker.write_text(json.dumps(stored | stated))
    merits = load_reranker("run", None).merits("one", [Candidate(s, -1, 1) for s in summaries])
    assert (merits[0] > merits[1] + 0.01) == tells_apart


@pytest.fixture(scope="module")
def reranked(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reranked")
    settings = {"epochs": 2, "batch_size": 16, "lr": 1e-2, "beams": 4, "prefix": "word1 "}
    data = write_data(folder / "data", 200, 8, 40)
    given = QUICK | settings | {"model": tiny["t5"], "data": data, "out": folder / "run"}
    return summarize.train(**given, rerank=True).path


def test_a_run_keeps_giving_the_summaries_that_it_was_scored_on(reranked, cli):
    rows = read_jsonl(reranked / "test/predictions.jsonl")
    sources, scored = [row["chq"] for row in rows], [row["prediction"] for row in rows]
    assert Summarizer.load(reranked)(sources) == scored
    first = Summarizer.load(reranked, rerank=False)(sources)
    assert first != scored
    Path("in.txt").write_text("\n".join(sources))
    status, out, err = cli("predict", "--model", reranked / "model", "--data", "in.txt")
    assert (status, out.splitlines()) == (0, first)
    assert f"Name the run, {reranked}," in err
    assert cli("evaluate", "--model", reranked, "--out", "again")[0] == 0
    assert read_jsonl(Path("again/predictions.jsonl")) == rows
    assert read_json(Path("again/evaluation.json"))["decoding"]["rerank"] is True


def test_a_mean_reranks_while_its_first_run_is_there(reranked, cli):
    rows = read_jsonl(reranked / "test/predictions.jsonl")
    sources, scored = [row["chq"] for row in rows], [row["prediction"] for row in rows]
    assert cli("average", shutil.copytree(reranked, "copy"), reranked, "--out", "mean")[0] == 0
    assert Summarizer.load("mean")(sources) == scored

    shutil.rmtree("copy")
    Path("in.txt").write_text("\n".join(sources))
    status, out, err = cli("predict", "--model", "mean", "--data", "in.txt")
    assert (status, out.splitlines()) == (0, Summarizer.load(reranked, rerank=False)(sources))
    assert "gives the first beam" in err
    assert cli("predict", "--model", "mean", "--text", "drug1", "--rerank")[0] == 2


def test_it_learns_from_training_pairs_only_and_the_model_folder_has_none(reranked):
    train, _, _ = load_dataset(reranked.with_name("data"))
    assert read_json(reranked / "reranker.json")["summaries"] == [pair.faq for pair in train]
    assert not any(train[0].faq.encode() in f.read_bytes() for f in (reranked / "model").iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is missing"), ("{", "is damaged"), ('{"format_version": 1}', "is damaged")],
)
def test_a_lost_reranker_is_named_and_can_be_done_without(reranked, cli, content, message):
    file = Path(shutil.copytree(reranked, "copy")) / "reranker.json"
    file.unlink() if content is None else file.write_text(content)
    status, _, err = cli("predict", "--model", "copy", "--text", "drug1")
    assert (status, f"{file} {message}" in err) == (2, True)
    assert cli("predict", "--model", "copy", "--text", "drug1", "--no-rerank")[0] == 0


def test_what_cannot_rerank_says_so(reranked, trained, cli):
    status, _, err = cli("predict", "--model", trained, "--text", "drug1", "--rerank")
    assert (status, "not a run that was trained with --rerank" in err) == (2, True)
    status, _, err = cli("export", "--model", reranked, "--out", "fast")
    assert (status, "--no-rerank" in err, Path("fast").exists()) == (2, True, False)
    assert cli("export", "--model", reranked, "--out", "fast", "--no-rerank")[0] == 0
    status, _, err = cli("predict", "--model", "fast", "--text", "drug1", "--rerank")
    assert (status, "does not rerank" in err) == (2, True)


def test_overwriting_a_run_removes_its_reranker(train):
    assert (train(rerank=True) / "reranker.json").exists()
    assert not (train(overwrite=True) / "reranker.json").exists()
