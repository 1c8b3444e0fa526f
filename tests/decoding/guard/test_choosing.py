"""Choosing among finished beams: the cost of new words, and --verify."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import transformers

import summarize
from summarize import Summarizer, UserError
from summarize.data.pairs import Pair
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.guard import Guard, Guarded
from summarize.decoding.guard.verifying import Choice, verifier_on
from summarize.decoding.summarizer import _Finished
from summarize.evaluation.metrics import faithfulness
from summarize.models.tiny import save_tiny, word_tokenizer
from tests.decoding.guard.test_commands import change
from tests.support import QUICK, read_json, read_jsonl, write_pairs

SOURCE = "My hip is sore."
TRUE, INVENTED = "Sore hip.", "He broke both arms while skiing last winter."
# The wrong joint and the wrong dose are a little likelier than the right ones.
PAIRS = [(SOURCE, "Sore knee.")] * 5 + [(SOURCE, TRUE)] * 4
PAIRS += [("Take 5 pills.", "Take 7 pills.")] * 5 + [("Take 5 pills.", "Take 5 pills.")] * 4
PAIRS += [(VISIT := "Sore hip. Rest.", f"{TRUE} {INVENTED}")]
WORDS = sorted({word for pair in PAIRS for text in pair for word in text.split()})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("choosing")
    model = save_tiny("bart", word_tokenizer("bart", WORDS), scratch / "tiny")
    file = write_pairs(scratch / "pairs.jsonl", PAIRS)
    how = {"max_steps": 150, "validate_every": 150, "batch_size": len(PAIRS), "lr": 1e-2}
    how |= {"dropout": 0, "device": "cpu", "no_test": True, "keep_leaks": True}
    return summarize.train(model=model, data=file, val_data=file, out=scratch / "r", **how)


@pytest.fixture
def judge(monkeypatch, tmp_path):
    """An untrained classifier has no opinion, so a sentence is flagged for five new word pairs."""
    tokenizer = word_tokenizer("bart", WORDS)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    labels = {0: "contradiction", 1: "entailment"}
    config = transformers.RobertaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, id2label=labels, **sizes
    )
    transformers.RobertaForSequenceClassification(config).save_pretrained(tmp_path / "judge")
    tokenizer.save_pretrained(tmp_path / "judge")
    monkeypatch.setattr(faithfulness, "DEFAULT_MODEL", str(tmp_path / "judge"))
    yield
    verifier_on.cache_clear()


@pytest.mark.parametrize("engine", ["ours", "generate", "export"])
def test_a_beam_pays_for_a_word_that_the_source_lacks_but_not_for_a_value(run, cli, engine):
    model = Path(shutil.copytree(run.model, "model"))
    if engine == "generate":
        change(model / "generation_config.json", bad_words_ids=[[3]])
    if engine == "export":
        if not find_spec("ctranslate2"):
            pytest.skip("CTranslate2 is not installed")
        model = Path("x")
        assert cli("export", "--model", run.model, "--out", model)[0] == 0
    summarizer = Summarizer.load(model)
    assert summarizer([SOURCE, "Take 5 pills."]) == [TRUE, "Take 7 pills."]
    assert summarizer([SOURCE], guard=False) == ["Sore knee."]


@pytest.mark.parametrize(
    ("pair", "tokens", "cost"),
    [
        ((SOURCE, "The hip is very sore today."), 8, 0.1),
        ((SOURCE, "The hip is very sore today."), 80, 0),
        (("Meine Hüfte schmerzt.", "The hip is sore."), 8, 0),
        (("Meine Hüfte schmerzt.", "Hüfte schmerzt."), 8, 0),
        ((SOURCE, "orthopaedics"), 8, 0),
    ],
)
def test_only_short_english_summaries_in_their_sources_words_get_a_word_cost(pair, tokens, cost):
    ids = Ragged.of([[0] * tokens])
    assert Guard.fit([Pair(*pair)], ids.lengths, ids.lengths).word_cost == cost


@pytest.mark.parametrize(
    ("beams", "fewest", "expected"),
    [
        ([TRUE, INVENTED], 0, Guarded(TRUE, 0)),
        ([f"{INVENTED} {TRUE}", TRUE], 0, Guarded(TRUE, 0, (INVENTED,))),
        (
            [f"PLAN\n1. {INVENTED}\n2. {TRUE}"],
            0,
            Guarded(f"PLAN\n2. {TRUE}", 0, (f"1. {INVENTED}",)),
        ),
        ([f"PLAN\n{INVENTED}", "", TRUE], 0, Guarded(TRUE, 2)),
        ([f"{INVENTED[:-1]} and fell.", INVENTED, ""], 0, Guarded(INVENTED, 1, doubtful=True)),
        ([f"{TRUE} {INVENTED}"], 20, Guarded(f"{TRUE} {INVENTED}", 0, doubtful=True)),
        ([""], 0, Guarded("", 0)),
    ],
)
def test_the_first_beam_with_a_supported_sentence_loses_its_others(judge, beams, fewest, expected):
    def choice(texts):
        summaries = (Guarded(text, at) for at, text in enumerate(texts))
        return Choice(VISIT, summaries, lambda text: len(text) >= fewest)

    assert verifier_on("cpu")([choice([TRUE]), choice(beams)]) == [Guarded(TRUE, 0), expected]


def test_a_beam_with_a_mark_of_its_own_is_not_offered_for_verifying(run):
    engine = Summarizer.load(run.path)._predictor.engine
    beams = engine.codec.targets(["Take pills.", "Take 7 pills.", "Take 5 pills."]).rows
    source = engine.codec.sources(["Take 5 pills."]).rows[0]
    choice = _Finished(engine, source, [beams[at].tolist() for at in range(3)], 0).choice()
    assert [one.text for one in choice.summaries] == ["Take pills.", "Take 5 pills."]


def test_a_summary_that_failed_verifying_says_so(run, judge, cli, monkeypatch):
    monkeypatch.setattr(faithfulness, "LEAST_SCORE", 101)
    file = write_pairs(Path("one.jsonl"), [(SOURCE, TRUE)])
    given = ("--model", run.path, "--data", file, "--verify", "--out")
    assert "kept a doubtful one" in cli("predict", *given, "p.jsonl")[2]
    assert (cli("predict", *given, "p.csv")[0], cli("evaluate", *given, "e")[0]) == (0, 0)
    assert "The summary (doubtful)" in Path("p.csv").read_text()
    for written in ("p.jsonl", "e/predictions.jsonl"):
        assert read_jsonl(Path(written))[0]["doubtful"] is True


def test_evaluate_says_what_verifying_left_out(run, judge, cli):
    given = ("--model", run.path, "--data", write_pairs(Path("one.jsonl"), [(VISIT, TRUE)]))
    assert cli("evaluate", *given, "--verify", "--out", "e")[0] == 0
    (line,) = read_jsonl(Path("e/predictions.jsonl"))
    assert (line["prediction"], line["left_out"]) == (TRUE, [INVENTED])
    assert read_json(Path("e/evaluation.json"))["decoding"]["verify"] is True
    with pytest.raises(UserError, match="--verify is a step of the guard"):
        Summarizer.load(run.path, verify=True, guard=False)


def test_the_faithful_recipe_is_saved_with_the_model(run, judge, cli):
    file = write_pairs(Path("pairs.jsonl"), PAIRS[-1:])
    how = QUICK | {"max_target_length": 16, "lr": 1e-9, "no_test": True, "keep_leaks": True}
    tuned = summarize.train(**how, model=run.path, data=file, val_data=file, recipe="faithful")
    assert tuned.evaluations()["val"].values("prediction") == [TRUE]
    summarizer = Summarizer.load(shutil.copytree(tuned.model, "copy"))
    assert summarizer([VISIT]) == [TRUE]
    assert summarizer([VISIT], verify=False) == summarizer([VISIT], guard=False) == [PAIRS[-1][1]]
    if find_spec("ctranslate2"):
        assert "decodes with --verify" in cli("export", "--model", "copy", "--out", "x")[2]


def test_sources_in_another_language_are_not_verified(run, judge, cli):
    file = write_pairs(
        Path("de.jsonl"), [(f"Meine Hüfte schmerzt {n}.", "Hüfte") for n in range(9)]
    )
    for command in ("train", "evaluate", "predict"):
        status, _, err = cli(command, "--model", run.path, "--data", file, "--verify")
        assert status
        assert "not in English" in err
