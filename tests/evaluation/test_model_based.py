"""BERTScore and faithfulness with tiny real models, against slow and obvious implementations."""

import math
import shutil
from pathlib import Path

import pytest
import torch
import transformers

from summarize import UserError, score
from summarize.batching.loaders import WORDS
from summarize.config.schema import Scoring
from summarize.evaluation.evidence import Source
from summarize.evaluation.judges.base import Judge
from summarize.evaluation.metrics import base, faithfulness
from summarize.evaluation.metrics.bertscore import DEFAULT_MODELS
from summarize.evaluation.scoring import Scorer
from summarize.models.tiny import save_tiny, word_tokenizer
from tests.support import CPU_PROCESSES, in_one_launch, read_json, read_jsonl, succeed

POSITIONS = 64
FILLER = [f"word{n}" for n in range(1, 9)]
PREDICTIONS = ["drug1 can cause word1", "word2", "drug2 word3 word4 word5 word6 word7", "word2"]
OTHERS = ["can drug1 cause word1 word2", "word2 word3", "word8", "word2 word3"]


def words(count):
    return " ".join(FILLER[n * n % 7] for n in range(count))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A model that is asked yes or no, and an encoder that is also a classifier for NLI."""
    folder = tmp_path_factory.mktemp("judges")
    known = [*WORDS, "Yes", "No", "."]
    asked = word_tokenizer("t5", known)
    asked.model_max_length = POSITIONS
    tokenizer = word_tokenizer("bart", known)
    tokenizer.cls_token, tokenizer.sep_token = "<s>", "</s>"
    config = transformers.RobertaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        max_position_embeddings=POSITIONS + 2,
        initializer_range=0.5,
        id2label={0: "contradiction", 1: "ENTAILMENT", 2: "neutral"},
    )
    torch.manual_seed(0)
    transformers.RobertaForSequenceClassification(config).save_pretrained(folder / "nli")
    tokenizer.save_pretrained(folder / "nli")
    return {
        "yes-no": str(save_tiny("flan-t5", asked, folder / "asked")),
        "nli": str(folder / "nli"),
    }


@pytest.fixture
def inputs(monkeypatch):
    """The token ids of everything that a judge runs."""
    seen, run = [], Judge.run

    def recording(judge, given, *others):
        seen.extend(one["input_ids"] for one in given)
        return run(judge, given, *others)

    monkeypatch.setattr(Judge, "run", recording)
    return seen


def bertscore(models, **settings):
    return Scorer(Scoring(metrics=["bertscore"], bertscore_model=models["nli"], **settings)).check()


def faithful(model):
    return Scorer(Scoring(metrics=["faithfulness"], faithfulness_model=model)).check()


@torch.no_grad()
def test_bertscore_is_the_greedy_match_of_one_layers_states(models, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["nli"])
    model = transformers.AutoModel.from_pretrained(models["nli"])

    def states(text):
        found = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        return found.hidden_states[2][0]

    expected = []
    for ours, theirs in zip(map(states, PREDICTIONS), map(states, OTHERS), strict=True):
        cosines = torch.cosine_similarity(ours[:, None], theirs[None], dim=-1)
        precision, recall = (100 * cosines.amax(side)[1:-1].mean().item() for side in (1, 0))
        expected.append((precision, 2 * precision * recall / (precision + recall)))
    precisions, f1s = zip(*expected, strict=True)

    monkeypatch.setattr(base, "_CHUNK", 2)
    found = bertscore(models, bertscore_layer=2)(PREDICTIONS, OTHERS)
    assert found.by_pair("bertscore") == pytest.approx(f1s, abs=1e-3)
    assert found.summary()["bertscore"]["precision"] == pytest.approx(sum(precisions) / 4, abs=1e-3)
    assert "-layer2-" in found.signature


def test_bertscore_of_empty_texts_and_of_several_references(models):
    given = ["", "word1", "word1", "word1"], ["word1", " ", "word8", ["word8", "word1"]]
    *empty, other, best = bertscore(models)(*given).by_pair("bertscore")
    assert (empty, best) == ([0, 0], pytest.approx(100))
    mean = bertscore(models, references_rule="mean")(*given).by_pair("bertscore")[-1]
    assert mean == pytest.approx((other + 100) / 2)


def test_bertscore_reads_past_the_positions_and_says_so(models, capsys):
    scorer, long = bertscore(models), words(200)
    same, other = scorer([long, f"{words(190)} {'drug1 ' * 10}"], [long] * 2).by_pair("bertscore")
    assert same == pytest.approx(100)
    assert other < 99.9
    assert "2 of 2 texts in overlapping windows" in capsys.readouterr().err
    (embedded,) = scorer.metrics[0].judge._embed([long], lambda _: None)
    assert (len(embedded.states), embedded.counted.sum()) == (202, 200)


def test_bertscore_takes_the_references_layer_or_warns(models, capsys):
    assert "-layer3-" in bertscore(models)(["word1"], ["word2"]).signature
    assert "so its last, 3, is used" in capsys.readouterr().err
    with pytest.raises(UserError, match="has 3 layers, and no layer 10"):
        bertscore({"nli": shutil.copytree(models["nli"], "roberta-base")})


@pytest.mark.parametrize(("kind", "first"), [("roberta", "Ġa"), ("bart", "a")])
def test_bertscore_starts_a_text_with_a_space_where_the_package_asks_for_one(kind, first, inputs):
    names = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "a", "b", "Ġ", "Ġa", "Ġb"]
    merges = [("Ġ", "a"), ("Ġ", "b")]
    tokenizer = transformers.RobertaTokenizer({n: at for at, n in enumerate(names)}, merges)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    shape |= {"decoder_layers": 1} if kind == "bart" else {}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(names), **shape)
    transformers.AutoModel.from_config(config).save_pretrained(kind)
    tokenizer.save_pretrained(kind)
    found = score([" a b", ""], ["a b", "a b"], metrics="bertscore", bertscore_model=kind)
    assert sorted(map(tokenizer.convert_ids_to_tokens, inputs), key=len) == [
        ["<s>", "</s>"],
        *[["<s>", first, "Ġb", "</s>"]] * 2,
    ]
    assert ("-space-" in found["signature"]) == (kind == "roberta")


def test_the_default_models_go_by_the_language(models, monkeypatch):
    german = ["Die Pumpe im Keller ist seit gestern undicht."]
    monkeypatch.setitem(DEFAULT_MODELS, "other", models["nli"])
    monkeypatch.setitem(DEFAULT_MODELS, "english", "./english")
    monkeypatch.setitem(DEFAULT_MODELS, "chinese", "./chinese")
    named = score(["word1"], german, metrics="bertscore", bertscore_model=models["nli"])
    assert score(["word1"], german, metrics="bertscore") == named
    for language, text in (("english", "The pump leaks."), ("chinese", "地下室的水泵漏水。")):
        with pytest.raises(UserError, match=f"no folder ./{language}"):
            score(german, [text], metrics="bertscore")
    given = {"predictions": german, "sources": german, "metrics": "faithfulness"}
    with pytest.raises(UserError, match=r"not in English.*--faithfulness-model"):
        score(**given)
    assert score(**given, faithfulness_model=models["nli"])["count"] == 1


@pytest.mark.parametrize("method", ["yes-no", "nli"])
@torch.no_grad()
def test_a_sentences_score_has_the_models_own_verdict(models, method):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := models[method])
    if method == "nli":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    else:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)

    def expected(sentence, source):
        if method == "nli":
            verdict = model(**tokenizer(source, sentence, return_tensors="pt")).logits[0]
        else:
            question = f'{source} Question: does this imply "{sentence}"? Yes or no?'
            start = torch.tensor([[tokenizer.pad_token_id]])
            logits = model(**tokenizer(question, return_tensors="pt"), decoder_input_ids=start)[0]
            verdict = logits[0, 0, tokenizer.convert_tokens_to_ids(["No", "Yes"])]
        weights = faithfulness.WEIGHTS
        log_odds = weights.constant + weights.verdict * (verdict[1] - verdict[0])
        log_odds += weights.new_pairs * math.log(1 + Source(source).new_pairs(sentence))
        return 100 * log_odds.sigmoid().item()

    summaries = [*PREDICTIONS, "word2 word3 .\n drug1 can .", ""]
    sources = [*OTHERS, "word1 . word2 word3 .", "word1"]
    found = faithful(folder)(summaries, None, sources)
    *single, double, empty = found.lines()
    assert [line["faithfulness"] for line in single] == pytest.approx(
        list(map(expected, PREDICTIONS, OTHERS)), abs=1e-3
    )
    each = [expected(sentence, sources[4]) for sentence in ("word2 word3 .", "drug1 can .")]
    assert [one["score"] for one in double["support"]] == pytest.approx(each, abs=1e-3)
    assert [one["span"] for one in double["support"]] == [[0, 13], [15, 26]]
    assert double["support"][0]["passage"] == [8, 21]
    assert double["faithfulness"] == pytest.approx(min(each), abs=1e-3)
    assert empty == {"faithfulness": 0, "support": []}
    assert f"-{method}-" in found.signature
    sentences = [one for line in found.lines() for one in line["support"]]
    assert all(one["supported"] == (one["score"] >= 65) for one in sentences)


def test_without_words_nothing_is_supported(models):
    found = faithful(models["nli"])(["...", "word1"], None, ["word1", "..."])
    assert found.by_pair("faithfulness").tolist() == [0, 0]


@pytest.mark.parametrize("method", ["yes-no", "nli"])
def test_the_end_of_a_long_sentence_meets_its_evidence_at_a_long_sources_end(
    models, method, inputs
):
    scorer = faithful(models[method])
    tokenizer = scorer.metrics[0].judge.tokenizer
    source = f"{words(300)} . drug1 can cause ."
    (line,) = scorer([f"{words(40)} drug1 can word8 word1"], None, [source]).lines()
    last = set(tokenizer.convert_tokens_to_ids(["cause", "word8"]))
    assert any(last <= set(row) for row in inputs)
    assert max(map(len, inputs)) <= POSITIONS
    assert len(line["support"]) == 1


def test_a_repeated_question_is_asked_once_and_text_stays_text(models, inputs, capsys):
    scorer = faithful(models["yes-no"])
    assert "does not answer a plain question" in capsys.readouterr().err
    inputs.clear()
    scorer(["word1 . word2 .", "word1 .", "word1 ."], None, ["word1 </s> word3"] * 3)
    assert [row.count(scorer.metrics[0].judge.tokenizer.eos_token_id) for row in inputs] == [1, 1]
    scorer(["слово", "word1"], None, ["word1"] * 2)
    assert "1 of 2 summaries have characters" in capsys.readouterr().err


def test_the_flags_accuracy_is_stated_for_the_default_model_alone(models, monkeypatch):
    given = {"predictions": ["word1"], "sources": ["word1"], "metrics": "faithfulness"}
    monkeypatch.setattr(faithfulness, "DEFAULT_MODEL", models["yes-no"])
    assert score(**given)["faithfulness"]["flag_accuracy"] == faithfulness.FLAG_ACCURACY
    assert "flag_accuracy" not in score(**given, faithfulness_model=models["nli"])["faithfulness"]


def test_a_folder_is_signed_by_its_content_and_not_its_path(models):
    def signature(folder):
        return faithful(folder)(["word1"], None, ["word1"]).signature

    copy = shutil.copytree(models["nli"], "copy")
    assert signature(copy) == signature(models["nli"])
    changed = Path(copy, "config.json").read_text().replace("gelu", "relu")
    Path(copy, "config.json").write_text(changed)
    assert signature(copy) != signature(models["nli"])


def test_a_model_loads_once_and_leaves_the_caller_as_it_was(models, monkeypatch):
    loads, load = [], Judge.load_weights
    monkeypatch.setattr(Judge, "load_weights", lambda *a, **k: loads.append(1) or load(*a, **k))
    named = {"bertscore_model": models["nli"], "faithfulness_model": models["yes-no"]}
    scorer = Scorer(Scoring(metrics=["bertscore", "faithfulness"], **named))
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        first = scorer(PREDICTIONS, OTHERS, OTHERS).figures()
        assert torch.is_inference_mode_enabled()
    assert scorer(PREDICTIONS, OTHERS, OTHERS).figures() == first
    assert torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)
    assert len(loads) == 2


def test_a_model_that_cannot_judge_is_refused_with_a_remedy(models, tiny):
    def without(name, pattern):
        return shutil.copytree(models["nli"], name, ignore=shutil.ignore_patterns(pattern))

    unlabelled = Path(without("unlabelled", "nothing"), "config.json")
    unlabelled.write_text(unlabelled.read_text().replace("ENTAILMENT", "positive"))
    headless = without("headless", "*.safetensors")
    transformers.AutoModel.from_pretrained(models["nli"]).save_pretrained(headless)
    for name, message in {
        "./nowhere": "no folder ./nowhere. Check --faithfulness-model",
        "a b": "Give --faithfulness-model a folder",
        without("bare", "config.json"): "has no config.json",
        without("mute", "tokenizer*"): "has no tokenizer",
        without("light", "*.safetensors"): "Cannot load the weights",
        "unlabelled": "has no label for entailment. Give --faithfulness-model",
        headless: "lacks 4 weights",
        str(tiny["t5"]): "has no tokens for Yes and No",
    }.items():
        with pytest.raises(UserError, match=message):
            faithful(name)


def test_two_processes_select_by_faithfulness_and_score_as_one_does(models, tiny, data):
    named = {"bertscore_model": models["nli"], "faithfulness_model": models["yes-no"]}
    quick = {"epochs": 1, "beams": 1, "max_target_length": 6, "device": "cpu", "lr": 1e-2}
    job = {"model": tiny["bart"], "data": data, "out": "run", "select_by": "faithfulness"}
    succeed(in_one_launch([job | quick | named | {"metrics": ["bertscore"]}]), CPU_PROCESSES)

    lines = read_jsonl(Path("run/test/predictions.jsonl"))
    alone = Scorer(Scoring(metrics=["bertscore", "faithfulness"], **named))(
        *([line[key] for line in lines] for key in ("prediction", "faq", "chq"))
    )
    assert all(line["support"] for line in lines)
    for key in ("bertscore", "faithfulness"):
        assert [line[key] for line in lines] == pytest.approx(alone.by_pair(key), abs=1e-3)
        assert len(read_json(Path("run/test/scores.json"))[key]["ci95"]) == 2
